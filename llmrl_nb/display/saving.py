"""A Jupyter Server hook, which `llmrl-nb lab` installs."""

from typing import Any

WIDGET = "application/vnd.jupyter.widget-view+json"


def drop_widgets(model: dict[str, Any], **_: Any) -> None:
    """Save a player as its plain HTML alone. Reopened, the widget would show as "model not found"."""
    if model.get("type") == "notebook" and model.get("content"):
        model["content"].get("metadata", {}).pop("widgets", None)
        for cell in model["content"].get("cells", []):
            for output in cell.get("outputs", []):
                if "text/html" in output.get("data", {}):
                    output["data"].pop(WIDGET, None)
