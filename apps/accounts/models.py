import uuid
from typing import Any, ClassVar, Self, TypeVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.db import models
from django.http import HttpRequest

M = TypeVar("M", bound=models.Model)


class UserManager(BaseUserManager["User"]):
    def create_user(self, email: str, password: str | None = None, **fields: Any) -> "User":
        user = self.model(email=email.strip().lower(), **fields)
        user.set_password(password)
        user.save()
        return user

    def create_superuser(self, email: str, password: str | None = None, **fields: Any) -> "User":
        return self.create_user(email, password, is_admin=True, **fields)


class User(AbstractBaseUser):
    """An admin or a member. Both use the Django admin, where each sees only what is their own."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    email = models.EmailField(unique=True)
    is_admin = models.BooleanField(default=False)
    is_active = models.BooleanField(default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    objects: ClassVar[UserManager] = UserManager()
    USERNAME_FIELD = EMAIL_FIELD = "email"

    @property
    def is_staff(self) -> bool:
        return self.is_active

    def has_perm(self, permission: str, obj: object = None) -> bool:
        return self.is_active and self.is_admin

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_active and self.is_admin


def signed_in(request: HttpRequest) -> User:
    """The person behind a request that has passed the sign-in check."""
    assert isinstance(request.user, User)
    return request.user


class OwnedQuerySet(models.QuerySet[M]):
    def visible_to(self, user: User) -> Self:
        """Pages, API, sockets and admin all start here, so that hidden and missing are the same 404."""
        return self.filter(owner=user)


class Owned(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = models.ForeignKey(User, on_delete=models.PROTECT, editable=False, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        abstract = True


class ApiToken(Owned):
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField("starts with", max_length=12, editable=False)

    objects = OwnedQuerySet["ApiToken"].as_manager()

    class Meta:
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"


class SignInLink(Owned):
    digest = models.CharField(max_length=64, unique=True)

    def __str__(self) -> str:
        return f"Sign-in link of {self.created_at:%Y-%m-%d %H:%M}"


class IdempotencyKey(models.Model):
    """A request that has been carried out. `idempotency.py` hashes the key and the request, and encrypts the answer."""

    owner = models.ForeignKey(User, on_delete=models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    """Of the owner and the key."""
    request = models.CharField(max_length=64)
    answer = models.TextField()
    created_at = models.DateTimeField(auto_now_add=True, db_index=True)

    def __str__(self) -> str:
        return f"Idempotency key of {self.created_at:%Y-%m-%d %H:%M}"
