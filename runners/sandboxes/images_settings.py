"""This machine's proxies, company CAs and package registries, carried into a container or a build."""

import configparser
import re
import shlex
import shutil
import ssl
import subprocess
from collections.abc import Mapping
from pathlib import Path

from runners.sandboxes.docker_engine import Engine
from runners.textfiles import typed_path

VM_HOST = "host.docker.internal"
_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
_CERTIFICATES = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT")
_OF_PIP = ("index-url", "extra-index-url", "trusted-host", "proxy")
_PIP_FILES = (
    *("/etc/xdg/pip/pip.conf", "/etc/pip.conf", "{}/.pip/pip.conf", "{}/.config/pip/pip.conf"),
    "{}/Library/Application Support/pip/pip.conf",
)


def proxies(engine: Engine) -> dict[str, str]:
    host = engine.host
    variables = {name: host[name] for name in _PROXIES if name in host}
    if engine.traits.in_vm:
        loopback = re.compile(r"(^|(?<=[/@]))(localhost|127\.0\.0\.1)(?=[:/]|$)")
        variables = {name: loopback.sub(VM_HOST, url) for name, url in variables.items()}
    unproxied = [host.get("no_proxy") or host.get("NO_PROXY"), "127.0.0.1", "localhost", VM_HOST]
    return variables | dict.fromkeys(("NO_PROXY", "no_proxy"), ",".join(filter(None, unproxied)))


def certificate_files(host: Mapping[str, str]) -> dict[str, Path]:
    return {name: Path(host[name]).resolve() for name in _CERTIFICATES if Path(host.get(name, "")).is_file()}


def certificates(host: Mapping[str, str]) -> bytes:
    """Every CA that this machine's tools trust, as one bundle."""
    named = [ssl.get_default_verify_paths().cafile, _pip_settings(host).get("cert"), _of_npm("cafile", host)]
    files = {
        *certificate_files(host).values(),
        *(typed_path(name).resolve() for name in named if name),
    }
    return b"".join(file.read_bytes() + b"\n" for file in sorted(files) if file.is_file())


def write_registry_settings(engine: Engine, folder: Path) -> None:
    """As the files that install.sh looks for. They may hold tokens."""
    host, pip = engine.host, _pip_settings(engine.host)
    variables = proxies(engine)
    for key in _OF_PIP:
        # A folder of this machine's is not in the build.
        if values := [each for each in pip.get(key, "").split() if not each.startswith(("file:", "/"))]:
            variables["PIP_" + key.upper().replace("-", "_")] = " ".join(values)
    if registry := _of_npm("registry", host):
        variables["npm_config_registry"] = registry
    npmrc = Path(_npm_variable("userconfig", host) or Path(host.get("HOME", "/"), ".npmrc"))
    if npmrc.is_file():
        shutil.copyfile(npmrc, folder / "npmrc")
        used = re.findall(r"\$\{(\w+)\??\}", npmrc.read_text(errors="replace"))
        variables |= {name: host[name] for name in used if name in host}
    exports = (f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    (folder / "variables").write_text("".join(exports))
    (folder / "certificates.pem").write_bytes(certificates(host))


def _npm_variable(key: str, host: Mapping[str, str]) -> str | None:
    return host.get(f"npm_config_{key}") or host.get(f"NPM_CONFIG_{key.upper()}")


def _of_npm(key: str, host: Mapping[str, str]) -> str | None:
    if (given := _npm_variable(key, host)) or not (npm := shutil.which("npm", path=host.get("PATH"))):
        return given
    asked = subprocess.run([npm, "config", "get", key], env=host, cwd="/", capture_output=True, text=True)
    value = asked.stdout.strip()
    return None if asked.returncode or value in ("null", "undefined") else value


def _pip_settings(host: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    for file in (
        *(name.format(host.get("HOME", "/")) for name in _PIP_FILES),
        host.get("PIP_CONFIG_FILE", ""),
    ):
        try:
            parser.read(file, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError):
            continue
    in_files = [item for part in ("global", "install") if part in parser for item in parser.items(part)]
    in_variables = [(name[4:].lower(), value) for name, value in host.items() if name.startswith("PIP_")]
    return {key.replace("_", "-"): value for key, value in (*in_files, *in_variables)}
