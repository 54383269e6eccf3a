"""The published models and their reports."""

import hashlib
from contextlib import suppress

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import BaseModel

from kinesight.errors import KinesightError, NotFoundError
from kinesight.inference.model_card import REPORT_FILE
from kinesight_services.failures import documented
from kinesight_services.schemas import Cursor, Limit, ListedModel, Page
from kinesight_services.service import CurrentService

router = APIRouter(prefix="/v1/models", tags=["Models"])


class Live(BaseModel):
    live: str


@router.get("")
def list_models(
    service: CurrentService, limit: Limit = 100, cursor: Cursor = None
) -> Page[ListedModel]:
    """The models, newest first. `live` marks the one that this server answers with."""
    # A model that has just gone live should not be listed as waiting to.
    if history := service.registry.history():
        with suppress(KinesightError):
            service.serving.follow()
    current = service.serving.current
    live = current.card.version if current else service.registry.live()
    previous = history[-2] if len(history) > 1 and history[-1] == live else None
    models = [
        ListedModel(
            **model.model_dump(),
            live=model.version == live,
            previous=model.version == previous,
            dataset=model.dataset,
            has_report=REPORT_FILE in model.checksums,
        )
        for model in service.registry.models()
    ]
    if current and not any(model.live for model in models):
        unpublished = ListedModel(
            version=current.card.version,
            live=True,
            published=None,
            classes=list(current.card.classes),
            metrics=service.serving.pinned_metrics,
            has_report=service.serving.pinned_report is not None,
        )
        models.insert(0, unpublished)
    first = next((n for n, model in enumerate(models) if model.version == cursor), 0)
    rest = models[first + limit :]
    return Page(items=models[first : first + limit], next=rest[0].version if rest else None)


@router.post("/{version}/activate", responses=documented(400, 404))
def activate_model(version: str, service: CurrentService) -> Live:
    """Makes a model live: at once on this server, and within seconds on the store's others."""
    service.serving.activate(version)
    return Live(live=version)


@router.get("/{version}/report", response_class=HTMLResponse, responses=documented(404))
def get_report(version: str, service: CurrentService) -> HTMLResponse:
    """The model's `report.html`."""
    serving, published = service.serving, service.registry.find(version)
    is_current = serving.current is not None and serving.current.card.version == version
    if published and REPORT_FILE in published.checksums:
        key = f"models/{version}/{REPORT_FILE}"
        report = service.store.get(key)
        if hashlib.sha256(report).hexdigest() != published.checksums[REPORT_FILE]:
            raise service.store.damaged(key)
    elif is_current and serving.pinned_report is not None:
        report = serving.pinned_report
    else:
        raise NotFoundError(f"There is no report of a model {version[:100]!r}.")
    # A model folder can come from anyone, so its page gets none of this site's rights.
    return HTMLResponse(report, headers={"Content-Security-Policy": "sandbox allow-scripts"})
