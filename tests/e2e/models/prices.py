"""Prints proxy/src/models/prices.toml from the genai-prices package, as of the date that is given."""

import sys
from datetime import datetime, timezone
from importlib.metadata import version

from genai_prices.data import providers

FAMILIES = {"anthropic": ("claude-",), "openai": ("gpt-4", "gpt-5", "gpt-6", "o1", "o3", "o4", "codex"),
            "google": ("gemini-",)}
OTHER_OUTPUT = ("audio", "image", "tts", "live", "transcribe", "realtime", "embedding", "omni", "banana", ":")
now = datetime.fromisoformat(sys.argv[1]).replace(tzinfo=timezone.utc)


def rate(price, is_long):
    tiers = getattr(price, "tiers", None)
    return float(tiers[-1].price if tiers and is_long else getattr(price, "base", price))


def line(name, prices):
    def rates(is_long):
        plain = prices["input_mtok"]
        written = prices.get("cache_write_mtok", plain)
        kinds = [plain, prices.get("cache_read_mtok", plain), written,
                 prices.get("cache_write_1h_mtok", written), prices["output_mtok"]]
        return [rate(price, is_long) for price in kinds]

    fields = [f"rates = {rates(False)}"]
    starts = [tier.start for price in prices.values() for tier in getattr(price, "tiers", [])]
    if starts:
        fields.append(f"long = [{min(starts)}, {rates(True)}]")
    if "web_searches_kcount" in prices:
        fields.append(f"searches = {rate(prices['web_searches_kcount'], False)}")
    return f'"{name}" = {{ {", ".join(fields)} }}'


def given(prices):
    return {key: price for key, price in vars(prices).items() if price is not None}


def aliases(clause):
    if hasattr(clause, "equals"):
        return [clause.equals]
    return [name for inner in getattr(clause, "or_", []) for name in aliases(inner)]


lines = {}
for provider in providers:
    for model in provider.models:
        if not model.id.startswith(FAMILIES.get(provider.id, ())) or any(word in model.id for word in OTHER_OUTPUT):
            continue
        prices = given(model.get_prices(now))
        if not {"input_mtok", "output_mtok"} <= set(prices):
            continue
        names = [model.id] + [name for name in aliases(model.match) if "codex" in name]
        for name in (name.removesuffix("-latest").replace(".", "-") for name in names):
            lines[name] = line(name, prices)
            for variant in model.price_variants or []:
                (key, tier), *others = variant.when.items()
                is_active = variant.constraint is None or variant.constraint.active(now)
                if key in ("service_tier", "speed") and tier not in ("default", "flex", "standard") and is_active and not others:
                    lines[f"{name} ({tier})"] = line(f"{name} ({tier})", prices | given(variant.prices))

print(f"""\
# These are the providers' list prices on {sys.argv[1]}, as Pydantic's genai-prices {version('genai-prices')} has them
# (MIT licence). tests/e2e/models/prices.py prints this file. A name has a hyphen for each dot.
#
# rates     US dollars for a million tokens: input, read from a cache, written to one, written for longer, output
# long      above this many tokens of input, these rates hold for the whole call
# searches  US dollars for a thousand searches
""")
print("\n".join(lines.values()))
