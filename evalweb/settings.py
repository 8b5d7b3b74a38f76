"""Django's settings. What users can change is in docs/settings.md."""

import re
from importlib.util import find_spec
from pathlib import Path

from evalweb.accounts import oidc_settings
from evalweb.core.address import public_origin
from evalweb.core.database import database_settings
from evalweb.core.home import create_data_home
from evalweb.core.signing import cookie_names, secret_key
from evalweb.jobs.lease_setting import read_lease
from runners import limits
from runners.config import environment

_PACKAGE = Path(__file__).parent
# The wheel carries templates/ and static/ inside the package; a checkout has them beside it.
_ASSETS = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent

EVALWEB_HOME = create_data_home()
EVALWEB_REDIS_URL = environment().get("EVALWEB_REDIS_URL")
EVALWEB_LEASE_S = read_lease(environment().get("EVALWEB_LEASE_S"))
EVALWEB_BLOB_URL = environment().get("EVALWEB_BLOB_URL")

SECRET_KEY = secret_key(environment().get("EVALWEB_SECRET_KEY"), EVALWEB_HOME)
DEBUG = False
ALLOWED_HOSTS = ["127.0.0.1", "localhost", "[::1]"]
EVALWEB_PUBLIC_URL = public_origin(environment().get("EVALWEB_PUBLIC_URL"))
if EVALWEB_PUBLIC_URL:
    ALLOWED_HOSTS.append(re.sub(r"^https?://|:\d+$", "", EVALWEB_PUBLIC_URL))
    CSRF_TRUSTED_ORIGINS = [EVALWEB_PUBLIC_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = EVALWEB_PUBLIC_URL.startswith("https:")

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_htmx",
    "evalweb.core",
    "evalweb.accounts",
    "evalweb.jobs",
    "evalweb.catalog",
    "evalweb.traces",
    "evalweb.experiments",
    "evalweb.reports",
    "evalweb.verifiers",
    "evalweb.triage",
    "evalweb.authoring",
    "evalweb.skills",
    "evalweb.pushing",
    "evalweb.upkeep",
]

DATABASES = {"default": database_settings(environment().get("EVALWEB_DATABASE_URL"), EVALWEB_HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]

USE_I18N = False
USE_TZ = True
TIME_ZONE = "UTC"

ROOT_URLCONF = "evalweb.urls"
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "evalweb.core.middleware.security_headers",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "evalweb.accounts.middleware.require_sign_in",
    "evalweb.accounts.rates.limit_rate",
    "evalweb.accounts.guards.GuardViews",
    "evalweb.core.middleware.BadInput",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.messages.context_processors.messages",
                "evalweb.accounts.permissions.template_context",
                "evalweb.triage.inbox.template_context",
            ]
        },
    }
]

if EVALWEB_PUBLIC_URL.startswith("https:"):
    MIDDLEWARE.insert(0, "evalweb.core.proxy.UnknownScheme")
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, EVALWEB_PUBLIC_URL.removeprefix("https://")
    SECURE_REDIRECT_EXEMPT = [r"^healthz$"]
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True

CHANNEL_LAYERS = {}
if re.match("rediss?://", EVALWEB_REDIS_URL or "") and find_spec("channels_redis"):
    _REDIS = {"address": EVALWEB_REDIS_URL, "socket_connect_timeout": 2, "socket_timeout": 5}
    CHANNEL_LAYERS["wake_ups"] = {
        "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
        "CONFIG": {"hosts": [_REDIS], "prefix": "evalweb"},
    }

EVALWEB_OIDC = oidc_settings.read_oidc(environment())
if EVALWEB_OIDC:
    INSTALLED_APPS += oidc_settings.APPS
    MIDDLEWARE.append("allauth.account.middleware.AccountMiddleware")
    SOCIALACCOUNT_ADAPTER = "evalweb.accounts.oidc.Door"
    SOCIALACCOUNT_PROVIDERS = EVALWEB_OIDC.allauth_providers()

SESSION_COOKIE_NAME, CSRF_COOKIE_NAME = cookie_names(SECRET_KEY)
SESSION_COOKIE_AGE = 30 * 24 * 3600
# A dropped Harbor job has several files for each trial.
DATA_UPLOAD_MAX_NUMBER_FILES = limits.UPLOAD_FILES
DATA_UPLOAD_MAX_MEMORY_SIZE = limits.REQUEST_BYTES
FILE_UPLOAD_HANDLERS = ["evalweb.core.uploads.OneFileUploadHandler"]
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "evalweb.core.errors.stale_form"
MESSAGE_STORAGE = "django.contrib.messages.storage.session.SessionStorage"
NINJA_PAGINATION_CLASS = "evalweb.core.pagination.Pagination"

STATIC_URL = "/static/"
STATICFILES_DIRS: list[Path | tuple[str, Path]] = [_ASSETS / "static"]
if (_plotly := find_spec("plotly")) and _plotly.origin:
    STATICFILES_DIRS.append(("plotly", Path(_plotly.origin).parent / "package_data"))
WHITENOISE_USE_FINDERS = True
WHITENOISE_ALLOW_ALL_ORIGINS = False
# File names carry no hash, so browsers ask each time whether their copy is still good.
WHITENOISE_MAX_AGE = 0
# Chromium would ask for it again whenever the replay page writes its step into the URL.
WHITENOISE_IMMUTABLE_FILE_TEST = r"/favicon\.svg$"
