"""What the providers' models take, by name. For any other name the client learns it from the server's refusals."""

import re
from typing import Literal, NamedTuple, get_args

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
_EFFORTS: tuple[Effort, ...] = get_args(Effort)


class Family(NamedTuple):
    thinks: bool = False
    """Whether it thinks unless it is told otherwise."""
    efforts: tuple[Effort, ...] = _EFFORTS
    is_known: bool = True
    thinking_on: Literal["adaptive", "enabled"] = "adaptive"
    thinking_off: Literal["disabled", "between_tools"] | None = "disabled"
    """Anthropic's `thinking.type` for each. None if it cannot be turned off."""
    cache_write: float = 1
    """What a token costs to write to the cache, as a multiple of the price of input."""

    def nearest(self, effort: Effort) -> Effort | None:
        """The effort that it takes in place of this one."""
        wanted = _EFFORTS.index(effort)
        others = [each for each in self.efforts if each != "none" or effort == "none"]
        return min(others, key=lambda each: abs(_EFFORTS.index(each) - wanted), default=None)


_THREE: tuple[Effort, ...] = ("low", "medium", "high")
_FIVE: tuple[Effort, ...] = (*_THREE, "xhigh", "max")

# The first match counts, so a model that is newer than the table is taken for the last of its line.
_FAMILIES: dict[str, dict[str, Family]] = {
    "openai": {
        r"gpt-[34]|gpt-5-chat": Family(False, ()),
        r"gpt-5\.\d-chat": Family(True, ("medium",)),
        r"o\d(-|$)": Family(True, _THREE),
        r"gpt-5(-|$)": Family(True, ("minimal", *_THREE)),
        r"gpt-5\.1": Family(False, ("none", *_THREE)),
        r"gpt-5\.[234]": Family(False, ("none", *_THREE, "xhigh")),
        r"gpt-5\.5": Family(True, ("none", *_THREE, "xhigh")),
        r"gpt-5\.6|gpt-6-(sol|luna)|gpt-6\.1-terra": Family(True, ("none", *_FIVE), cache_write=1.25),
        r"gpt-[6-9]": Family(True, _FIVE, cache_write=1.25),
    },
    "anthropic": {
        r"claude-opus-4-5": Family(False, _THREE, thinking_on="enabled"),
        r"claude-(opus|sonnet)-4-6": Family(False, (*_THREE, "max")),
        r"claude-opus-4-[78]": Family(False, _FIVE),
        r"claude-(3|\w+-4)": Family(False, (), thinking_on="enabled"),
        r"claude-sonnet-5-5": Family(True, _FIVE, thinking_off="between_tools"),
        r"claude-haiku-5-5|claude-(opus|sonnet)-5(?!-\d\b)": Family(True, _FIVE),
        r"claude-": Family(True, _FIVE, thinking_off=None),
    },
}
_OTHERS = {"openai": Family(is_known=False), "anthropic": Family(efforts=_FIVE, is_known=False)}


def family_of(provider: str, model: str) -> Family:
    """A gateway may put the provider before the name, as in `openai/gpt-6-luna` or `us.anthropic.claude-opus-5`."""
    name = re.sub(r"^(.*/|.*anthropic\.|ft:)", "", model.lower())
    family = next((each for start, each in _FAMILIES[provider].items() if re.match(start, name)), _OTHERS[provider])
    return family._replace(cache_write=1.25) if provider == "anthropic" else family


def is_hosted(model: str) -> bool:
    """Whether it is one of the providers' own models, which nobody else can run."""
    is_a_namesake = re.search(r"ollama|:(?!\d+$)", model.lower())  # as in `ollama/claude-distilled` or `gpt-4-like:8b`
    return not is_a_namesake and any(family_of(provider, model).is_known for provider in _FAMILIES)
