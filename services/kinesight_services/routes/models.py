"""The published models and their reports."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from kinesight.errors import NotFoundError
from kinesight.inference.model_card import REPORT_FILE
from kinesight.storage.registry import read_metrics
from kinesight_services.failures import documented
from kinesight_services.schemas import Cursor, Limit, ListedModel, Page
from kinesight_services.service import CurrentService

router = APIRouter(prefix="/v1/models", tags=["Models"])


@router.get("")
def list_models(
    service: CurrentService, limit: Limit = 100, cursor: Cursor = None
) -> Page[ListedModel]:
    """The models, newest first. `live` marks the one that this server answers with."""
    current = service.serving.current
    live = current.card.version if current else service.registry.live()
    models = [
        ListedModel(
            **model.model_dump(),
            live=model.version == live,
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
            metrics=read_metrics(current.folder),
            has_report=(current.folder / REPORT_FILE).is_file(),
        )
        models.insert(0, unpublished)
    first = next((n for n, model in enumerate(models) if model.version == cursor), 0)
    rest = models[first + limit :]
    return Page(items=models[first : first + limit], next=rest[0].version if rest else None)


@router.get("/{version}/report", response_class=HTMLResponse, responses=documented(404))
def get_report(version: str, service: CurrentService) -> HTMLResponse:
    """The model's `report.html`."""
    current = service.serving.current
    if current and current.card.version == version and (current.folder / REPORT_FILE).is_file():
        report = (current.folder / REPORT_FILE).read_bytes()
    elif REPORT_FILE in service.registry.get(version).checksums:
        report = service.store.get(f"models/{version}/{REPORT_FILE}")
    else:
        raise NotFoundError(f"The model {version} has no report.")
    # A model folder can come from anyone, so its page gets none of this site's rights.
    return HTMLResponse(report, headers={"Content-Security-Policy": "sandbox allow-scripts"})
