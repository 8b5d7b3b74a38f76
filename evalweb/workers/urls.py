from django.urls import path

from evalweb.workers import views

urlpatterns = [path("workers/", views.workers, name="workers")]
