"""Where a Pydantic AI agent keeps the owner's hooks, validators and capabilities."""

from copy import copy
from typing import Any

from pydantic_ai import Agent
from pydantic_ai.capabilities import AbstractCapability, CombinedCapability, DynamicCapability, Hooks

from burnish.agents.callbacks import Callback, Keeps, kept_functions

Capability = AbstractCapability[Any]
# The fields in which Pydantic AI's own capabilities hold one function to call during a run.
_FUNCTION_FIELDS = ("processor", "handler", "prepare_func", "capability_func")


def sifted(agent: Agent[Any, Any], keeps: Keeps) -> Agent[Any, Any]:
    """A copy with only what `keeps` keeps."""
    twin, name = copy(agent), agent.name or "agent"
    twin._output_validators = kept_functions(agent._output_validators, name, "output_validator", keeps, "function")
    twin._event_hooks = _sifted_hooks(agent._event_hooks, name, keeps)
    root = _sifted(agent.root_capability, name, keeps)
    if root is not agent.root_capability:
        twin._root_capability = root if isinstance(root, CombinedCapability) else CombinedCapability([])
        twin._cap_toolsets = [toolset] if (toolset := twin._root_capability.get_toolset()) else []
    return twin


def sifted_capabilities(capabilities: list[Any], name: str, keeps: Keeps) -> list[Capability]:
    """Filters the capabilities that were passed to a single run."""
    wrapped = [each if isinstance(each, AbstractCapability) else DynamicCapability(each) for each in capabilities]
    return [kept for each in wrapped if (kept := _sifted(each, name, keeps))]


def _sifted(tree: Capability, name: str, keeps: Keeps) -> Capability | None:
    def visit(capability: Capability) -> Capability | None:
        kind = type(capability)
        if not (is_built_in := kind.__module__.startswith("pydantic_ai.")):
            names = (kind.__name__, f"{name}.{kind.__name__}")
            if not keeps(Callback(names, f"a capability of {name}", kind)):
                return None
        if isinstance(capability, Hooks):
            return _sifted_hooks(capability, name, keeps)
        functions = [each for field in _FUNCTION_FIELDS if callable(each := getattr(capability, field, None))]
        owners = [each for each in functions if not str(getattr(each, "__module__", "")).startswith("pydantic_ai.")]
        if is_built_in and kept_functions(owners, name, kind.__name__, keeps) != owners:
            return None
        # `visit_and_replace` reaches only part of what a wrapper holds, so that is filtered here.
        if isinstance(wrapped := getattr(capability, "wrapped", None), AbstractCapability):
            if (inner := _sifted(wrapped, name, keeps)) is None:
                return None
            capability = copy(capability)
            vars(capability)["wrapped"] = inner
        return capability

    return tree.visit_and_replace(visit)


def _sifted_hooks(hooks: Hooks[Any], name: str, keeps: Keeps) -> Hooks[Any]:
    kept = {hook: kept_functions(entries, name, hook, keeps, "func") for hook, entries in hooks._registry.items()}
    if kept == hooks._registry:
        return hooks
    twin = copy(hooks)
    twin._registry = {hook: entries for hook, entries in kept.items() if entries}
    return twin
