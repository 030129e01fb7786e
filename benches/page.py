"""A section of docs/performance.md, and its chart."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from server import ROOT

DOCS = ROOT / "docs"
TITLES = {
    "mobilenet_v2": "MobileNetV2",
    "efficientnet_b0": "EfficientNet-B0",
    "resnet18": "ResNet-18",
    "resnet50": "ResNet-50",
    "convnext_tiny": "ConvNeXt-T",
    "vit_small": "ViT-S/16",
    "vit_base": "ViT-B/16",
}

# Ratios by series, and then by network.
Bars = dict[str, dict[str, float]]


def processor() -> str:
    name, family, model = (
        re.findall(rf"(?m)^{key}\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
        for key in ("model name", "cpu family", "model")
    )
    return f"{name} (family {family}, model {model}), {os.cpu_count()} cores"


@dataclass
class Section:
    name: str
    binary: Path
    models: Path
    lines: list[str] = field(default_factory=list)

    def say(self, line: str) -> None:
        print(line, flush=True)
        self.lines.append(line)

    def paragraph(self, text: str) -> None:
        self.say(f"\n{text}")

    def table(self, title: str, *columns: str) -> None:
        self.paragraph(title)
        self.paragraph(f"| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")

    def row(self, label: str, cells: Iterable[str | float]) -> None:
        texts = (cell if isinstance(cell, str) else f"{cell:.2f}" for cell in cells)
        self.say(f"| {label} | {' | '.join(texts)} |")

    def chart(self, peer: str, bars: Bars) -> None:
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        networks = list(next(iter(bars.values())))
        figure = Figure(figsize=(7.5, 2.8), layout="constrained")
        axes, width = figure.subplots(), 0.8 / len(bars)
        for index, (series, ratios) in enumerate(bars.items()):
            shift = (index + 0.5) * width - 0.4
            places = [networks.index(network) + shift for network in ratios]
            drawn = axes.bar(places, list(ratios.values()), width, label=series)
            axes.bar_label(drawn, fmt="%.2f", fontsize=7)
        axes.axhline(1.0, color="grey", linewidth=0.8, zorder=0)
        axes.set_xticks(range(len(networks)), [TITLES[network] for network in networks])
        axes.set_ylabel(f"Our time over {peer}'s")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper center", ncols=len(bars), frameon=False)
        (DOCS / "charts").mkdir(exist_ok=True)
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": self.name}):
            figure.savefig(DOCS / "charts" / f"{self.name}.svg", metadata={"Date": None})
        self.paragraph(f"![Our time over {peer}'s](charts/{self.name}.svg)")

    def save(self) -> None:
        """Replaces what the page has between this section's two marks."""
        page = DOCS / "performance.md"
        start, end = f"<!-- {self.name} -->", f"<!-- /{self.name} -->"
        section = "\n".join([start, *self.lines, "", end])
        text, count = re.subn(f"(?s){start}.*{end}", lambda _: section, page.read_text("utf-8"))
        if count != 1:
            raise SystemExit(f"{page} lacks the marks {start} and {end}")
        page.write_text(text, "utf-8")
