"""The operator's file of cameras and alerts. No message repeats an address or a secret from it."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import quote, unquote, urlsplit

import httpx
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from kinesight.errors import UsageError
from kinesight.inference.model_card import ModelCard
from kinesight.timeline.decoder import check_threshold
from kinesight.timeline.scope import Scope
from kinesight.video.streams import SCHEMES, is_live

_MAX_FILE_BYTES = 2**20
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _from_environment(text: Any) -> Any:
    """Fills in each ${NAME}. Within credentials or a query, its value is quoted for the URL."""

    def value(match: re.Match[str]) -> str:
        if not (found := os.environ.get(match[1])):
            raise ValueError(f"the environment variable {match[1]} is not set")
        before, after = text[: match.start()], text[match.end() :]
        is_credential = re.search(r"://[^/]*$", before) and re.match(r"[^/]*@", after)
        is_query = re.search(r"://.*\?.*=$", before)
        return quote(found, safe=":") if is_credential or is_query else found

    return _VARIABLE.sub(value, text) if isinstance(text, str) else text


def _check_address(address: str, schemes: tuple[str, ...]) -> None:
    if address.partition("://")[0].lower() not in schemes:
        raise ValueError(f"it must start with {' or '.join(f'{each}://' for each in schemes)}")
    try:
        parts = urlsplit(address)
        is_whole = parts.hostname and parts.port != 0 and httpx.URL(address).host.encode("idna")
    except (ValueError, httpx.InvalidURL):
        is_whole = False
    if not is_whole:
        raise ValueError(
            "its host or port is wrong. Write a password that has / ? or # in it as ${NAME}"
        )


def _plain_name(name: str) -> str:
    if "/" in name or not name.strip(". ") or not name.isprintable():
        raise ValueError("a camera's name must be printable text with no slash")
    return name


Secret = Annotated[SecretStr, BeforeValidator(_from_environment), Field(strict=False)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Names = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    Field(min_length=1),
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class CameraConfig(_Table):
    name: Annotated[str, Field(max_length=100), AfterValidator(_plain_name)]
    url: Secret
    subjects: Any = False
    zones: dict[str, Any] = {}
    threshold: Any = None
    frozen_seconds: Seconds = 20

    @field_validator("url")
    @classmethod
    def _can_be_opened(cls, url: SecretStr, info: ValidationInfo) -> SecretStr:
        address = url.get_secret_value()
        if "://" in address:
            _check_address(address, SCHEMES)
        elif not is_live(address):
            recording = Path(info.context or "", address).expanduser().absolute()
            if not os.path.isfile(recording):  # noqa: PTH113 (Path raises for a long name)
                raise ValueError("it is no stream's URL, no camera:0 and no video file")
            return SecretStr(str(recording))
        return url

    @field_validator("subjects", "zones")
    @classmethod
    def _makes_a_scope(cls, given: Any, info: ValidationInfo) -> Any:
        if info.field_name == "subjects" and not isinstance(given, bool | str):
            raise ValueError('it must be true, false, "motion" or a class of the detector')
        try:
            Scope.of(**{str(info.field_name): given})
        except UsageError as error:
            raise ValueError(str(error)) from None
        return given

    @property
    def scope(self) -> Scope:
        return Scope.of(self.subjects, self.zones)


class AlertConfig(_Table):
    label: Names | None = None
    cameras: Names | None = None
    zone: str | None = None
    for_seconds: Seconds = 0
    cooldown_seconds: Seconds = 0
    health: bool = True
    webhook: Secret | None = None
    secret: Annotated[Secret, Field(min_length=1)] | None = None
    mqtt: Secret | None = None

    @field_validator("webhook")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        _check_address(url.get_secret_value(), ("http", "https"))
        return url

    @field_validator("mqtt")
    @classmethod
    def _is_mqtt(cls, url: SecretStr) -> SecretStr:
        _check_address(address := url.get_secret_value(), ("mqtt", "mqtts"))
        topic = unquote(urlsplit(address).path)
        if re.search(r"[+#]|^/\$", topic) or "#" in address or not topic.isprintable():
            raise ValueError("its topic must be printable, with no + or # and no leading $")
        return url

    @model_validator(mode="after")
    def _goes_somewhere(self) -> Self:
        if not self.addresses:
            raise ValueError("it needs a webhook or an mqtt address")
        return self

    @property
    def addresses(self) -> list[str]:
        return [each.get_secret_value() for each in (self.webhook, self.mqtt) if each]

    def covers(self, camera: CameraConfig) -> bool:
        is_named = self.cameras is None or camera.name in self.cameras
        return is_named and (self.zone is None or self.zone in camera.zones)

    def names(self, label: str) -> bool:
        return self.label is None or label.casefold() in map(str.casefold, self.label)

    def labels_unknown_to(self, card: ModelCard) -> list[str]:
        known = {name.casefold() for name in card.actions}
        return [label for label in self.label or [] if label.casefold() not in known]


class KeepConfig(_Table):
    days: Annotated[float, Field(gt=0)] = 30
    gigabytes: Annotated[float, Field(gt=0)] = 10


class WatchConfig(_Table):
    camera: Annotated[list[CameraConfig], Field(min_length=1)]
    alert: list[AlertConfig] = []
    keep: KeepConfig = KeepConfig()


def read_config(path: Path) -> WatchConfig:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise UsageError(f"{path} is over 1 MiB, so it is no list of cameras.")
        is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))
        tables = tomllib.loads(content.decode("utf-16" if is_utf16 else "utf-8-sig"))
        config = WatchConfig.model_validate(tables, context=path.parent)
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not text in UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    except ValidationError as error:
        raise _explained(path, error) from None
    _check_references(path, config)
    return config


def check_against_model(path: Path, config: WatchConfig, card: ModelCard) -> None:
    for index, alert in enumerate(config.alert):
        if unknown := alert.labels_unknown_to(card):
            known = ", ".join(card.actions[:20]) + (", ..." if len(card.actions) > 20 else "")
            cause = f"the model never reports {unknown[0]!r}. It reports {known}"
            raise wrong_key(path, ("alert", index, "label"), cause)
    for index, camera in enumerate(config.camera):
        try:
            check_threshold(card, camera.threshold)
        except UsageError as error:
            raise wrong_key(path, ("camera", index, "threshold"), str(error)) from None


def wrong_key(path: Path, location: tuple[str | int, ...], cause: str) -> UsageError:
    """Tables are counted from 1, as in `camera[2].url`."""
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in location)
    return UsageError(f"{path}: {key[1:]}: {cause.rstrip('.')}.")


def _explained(path: Path, error: ValidationError) -> UsageError:
    # A misspelt key also leaves the right one missing, and is the more useful to name.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    location, cause = first["loc"], first["msg"].removeprefix("Value error, ")
    if first["type"] == "extra_forbidden":
        tables: dict[Any, type[_Table]] = {"camera": CameraConfig, "alert": AlertConfig}
        table = tables.get(location[0], KeepConfig) if len(location) > 1 else WatchConfig
        cause = f"there is no such key. The keys here are {', '.join(table.model_fields)}"
    elif first["type"] == "missing":
        cause = "it is missing"
    elif first["type"] == "list_type" and len(location) == 1:
        cause = f"write each table as [[{location[0]}]]"
    return wrong_key(path, location, cause)


def _check_references(path: Path, config: WatchConfig) -> None:
    names = [camera.name for camera in config.camera]
    for index, name in enumerate(names):
        if names.index(name) < index:
            raise wrong_key(path, ("camera", index, "name"), f"two cameras are named {name!r}")
    secrets: dict[SecretStr | None, SecretStr] = {}
    for index, alert in enumerate(config.alert):
        if unknown := [name for name in alert.cameras or [] if name not in names]:
            raise wrong_key(path, ("alert", index, "cameras"), f"no camera is named {unknown[0]!r}")
        lacking = [camera.name for camera in config.camera if not alert.covers(camera)]
        if lacking == names or {*lacking} & {*(alert.cameras or [])}:
            whose = "one of its cameras has no" if alert.cameras else "no camera has a"
            raise wrong_key(path, ("alert", index, "zone"), f"{whose} zone named {alert.zone!r}")
        if alert.secret and not alert.webhook:
            raise wrong_key(path, ("alert", index, "secret"), "only a webhook has a secret")
        if alert.secret and secrets.setdefault(alert.webhook, alert.secret) != alert.secret:
            cause = "an earlier alert gives this webhook another secret"
            raise wrong_key(path, ("alert", index, "secret"), cause)
