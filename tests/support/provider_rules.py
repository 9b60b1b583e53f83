"""What OpenAI and Anthropic refuse in a request, from their documentation. The scripted server applies it."""

import re


def openai_refusal(body):
    model, effort = body["model"], body.get("reasoning_effort")
    if re.match(r"gpt-[56]|o\d", model):
        if "max_tokens" in body:
            return "Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
        if "temperature" in body and effort != "none":
            return "Unsupported value: 'temperature' does not support 0.7 with this model."
        if effort == "none" and model.startswith(("o", "gpt-6.2")):
            return "Unsupported value: 'reasoning_effort' does not support 'none' with this model."
    if effort and model.startswith("gpt-4"):
        return "Unrecognized request argument supplied: reasoning_effort"
    if schema := body.get("response_format", {}).get("json_schema", {}).get("schema"):
        return (fault := _strict_fault(schema) or _openai_fault(schema)) and f"Invalid schema: {fault}"
    return None


def anthropic_refusal(body):
    model, thinking, output = body["model"], body.get("thinking", {}), body.get("output_config", {})
    is_older = model == "claude-haiku-4-5"
    kinds = {"claude-haiku-4-5": "enabled disabled", "claude-sonnet-5-5": "adaptive between_tools"}.get(
        model, "adaptive" if model.startswith("claude") else "adaptive enabled disabled"
    )
    if "temperature" in body and model.startswith("claude"):
        return "`temperature` is not supported."
    if thinking and thinking["type"] not in kinds.split():
        return f"thinking.type.{thinking['type']} is not supported for this model."
    if thinking.get("type") == "enabled" and not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        return "`max_tokens` must be greater than `thinking.budget_tokens`."
    if "effort" in output and (is_older or output["effort"] not in ("low", "medium", "high", "xhigh", "max")):
        return "This model does not support the effort parameter."
    if not (schema := output.get("format", {}).get("schema")):
        return None
    if sum("anyOf" in part or isinstance(part.get("type"), list) for part, _ in _parts(schema)) > 16:
        return "Schemas contains too many parameters with union types (limit: 16 parameters with unions)."
    return _strict_fault(schema)


def _parts(part, depth=0):
    yield part, depth
    inner = [*part.get("properties", {}).values(), *([part["items"]] if "items" in part else [])]
    for each, deeper in [*((each, 1) for each in inner), *((each, 0) for each in part.get("anyOf", []))]:
        yield from _parts(each, depth + deeper)


def _strict_fault(schema):
    for part, _ in _parts(schema):
        if part.keys() & {"minimum", "maximum", "maxLength", "maxItems", "oneOf"} or not part.keys() & {
            "type",
            "anyOf",
        }:
            return "a keyword is not supported, or a type is missing"
        is_object = part.get("type") == "object"
        if is_object and (part["additionalProperties"] or part["required"] != list(part["properties"])):
            return "an object must be closed, with every key required"
    return None if schema.get("type") == "object" else "the root must be an object"


def _openai_fault(schema):
    parts = list(_parts(schema))
    for part, _ in parts:
        firsts = [each["required"][0] for each in part.get("anyOf", []) if each.get("required")]
        if len(set(firsts)) < len(firsts):
            return "Objects provided via 'anyOf' must not share identical first keys."
    if sum(len(part.get("enum", [])) for part, _ in parts) > 1000:
        return "more than 1000 enum values"
    if sum(len(part.get("properties", {})) for part, _ in parts) > 5000 or max(depth for _, depth in parts) > 10:
        return "too large or too deep"
    return None
