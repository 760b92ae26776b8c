"""A Jupyter Server extension, which installing the package turns on. It touches only this package's outputs."""

from typing import Any

WIDGET, MARK = "application/vnd.jupyter.widget-view+json", "llmrl_nb"


def drop_widgets(model: dict[str, Any], **_: Any) -> None:
    """Save a viewer as its plain HTML alone. Reopened, the widget would show as "model not found"."""
    if model.get("type") == "notebook" and model.get("content"):
        for cell in model["content"].get("cells", []):
            for output in cell.get("outputs", []):
                if output.get("metadata", {}).pop(MARK, None):
                    output["data"].pop(WIDGET, None)


def _load_jupyter_server_extension(server: Any) -> None:
    server.contents_manager.register_pre_save_hook(drop_widgets)


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]
