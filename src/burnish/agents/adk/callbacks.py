"""Where an ADK agent keeps its callbacks, and its App its plugins."""

from collections.abc import Sequence
from types import ModuleType

from google.adk.apps import App
from google.adk.plugins.base_plugin import BasePlugin
from google.adk.runners import Runner
from google.adk.workflow import BaseNode

from burnish.agents.adk.instructions import all_agents
from burnish.agents.callbacks import Callback, Keeps, kept_functions
from burnish.core.importing import IS_INSPECTING

# Evaluation needs no served prompt or production log. An owner's subclass may do more, so it must be declared.
_LEFT_OUT = {
    "burnish.agents.serving",
    "google.adk.plugins.auto_tracing_plugin",
    "google.adk.plugins.bigquery_agent_analytics_plugin",
    "google.adk.plugins.debug_logging_plugin",
    "google.adk.plugins.logging_plugin",
}


def plugins_in(module: ModuleType, root: BaseNode) -> list[BasePlugin]:
    """The plugins of the module's App or Runner. If there are several, the first that holds this agent is used."""
    # A module may create `app` lazily, so it is read with getattr, as ADK's loader does.
    token = IS_INSPECTING.set(True)
    try:
        exported = [getattr(module, "app", None), *vars(module).values()]
    finally:
        IS_INSPECTING.reset(token)
    apps = [(each.root_agent, each.plugins) for each in exported if isinstance(each, App)]
    apps += [(each.agent, each.plugin_manager.plugins) for each in exported if isinstance(each, Runner)]
    own = [(top, plugins) for top, plugins in apps if top and root.name in (each.name for each in all_agents(top))]
    plugins = (own or apps)[0][1] if apps else []
    return [plugin for plugin in plugins if type(plugin).__module__ not in _LEFT_OUT]


def kept_plugins(plugins: Sequence[BasePlugin], keeps: Keeps) -> list[BasePlugin]:
    def callback(plugin: BasePlugin) -> Callback:
        return Callback((plugin.name, type(plugin).__name__), f"the App's plugin {type(plugin).__name__}", type(plugin))

    return [plugin for plugin in plugins if keeps(callback(plugin))]


def kept_callbacks(agent: BaseNode, keeps: Keeps) -> dict[str, list[object]]:
    """The agent's callbacks that `keeps` allows, by field."""
    held = {field: value for field, value in agent if field.endswith("_callback") and value}
    return {
        field: kept_functions(_owners(value if isinstance(value, list) else [value]), agent.name, field, keeps)
        for field, value in held.items()
        if callable(value) or isinstance(value, list)
    }


def _owners(functions: Sequence[object]) -> list[object]:
    return [each for each in functions if getattr(each, "__module__", None) not in _LEFT_OUT]
