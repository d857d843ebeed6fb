"""Errors that a user can act on. Each carries the command line's exit code."""


class BurnishError(Exception):
    exit_code = 2


class InputError(BurnishError):
    """A file, a setting or an argument is wrong."""


class DamagedRecord(InputError):
    """A record in the store cannot be read, or is gone though other records show that it was there."""

    def __init__(self, fault: str, remedy: str) -> None:
        super().__init__(f"{fault} {remedy}")
        self.fault = fault


class ConflictError(BurnishError):
    """Someone else changed the same state first."""


class ServiceError(BurnishError):
    """A model or another service failed."""

    exit_code = 3


class DeniedError(ServiceError):
    """A service refused, and will keep refusing until someone fixes a permission, a name or a quota."""


class BudgetError(ServiceError):
    """The budget ran out."""


class QueryTooCostly(BudgetError):
    """Some of the day's budget is left, but less than `usd`."""

    def __init__(self, message: str, usd: float) -> None:
        super().__init__(message)
        self.usd = usd


class ReserveReached(BudgetError):
    """What is left of the budget is kept for a later stage."""


class OutOfTime(Exception):
    """Not an error. A step has reached its deadline and saved its progress, and continues in its next call."""


def missing_extra(feature: str, extra: str) -> InputError:
    from burnish.core.installing import install_command

    return InputError(f"{feature} needs the '{extra}' extra. Run: {install_command(extra)}")


def describe(error: BaseException) -> str:
    """One short line about an exception from code that is not ours."""
    if isinstance(error, BurnishError):
        return str(error)
    return f"{type(error).__name__}: {' '.join(str(error).split())[:400]}"
