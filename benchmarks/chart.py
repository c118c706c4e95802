"""Bar charts as one SVG, in panels that each have a scale of their own."""

import math
import statistics
from collections.abc import Mapping, Sequence
from xml.sax.saxutils import escape

_WIDTH, _LABELS, _BARS, _ROW = 720, 180, 440, 24


def bar_chart(panels: Mapping[str, Mapping[str, Sequence[float]]], *, accent: str) -> str:
    """A bar is the median of its samples and a whisker their range. Labels that start with `accent` stand out."""
    marks, y = [], 0
    for title, rows in panels.items():
        y += _ROW + 8
        marks.append(f'<text x="16" y="{y}" font-weight="600">{escape(title)}</text>')
        scale = _BARS / max((it for samples in rows.values() for it in samples if math.isfinite(it)), default=1)
        for label, samples in sorted(rows.items(), key=lambda row: statistics.median(row[1])):
            y += _ROW
            median = statistics.median(samples)
            low, middle, high = (min(it * scale, _BARS) for it in (min(samples), median, max(samples)))
            colour = "#0969da" if label.startswith(accent) else "#afb8c1"
            figure = f"{median:.3g}" if math.isfinite(median) else "gave up"
            marks += [
                f'<text x="{_LABELS - 8}" y="{y}" text-anchor="end">{escape(label)}</text>',
                f'<rect x="{_LABELS}" y="{y - 13}" width="{middle:.1f}" height="17" fill="{colour}"/>',
                f'<path d="M{_LABELS + low:.1f} {y - 4.5}H{_LABELS + high:.1f}" stroke="#1f2328"/>',
                f'<text x="{_LABELS + high + 6:.1f}" y="{y}">{figure}</text>',
            ]
        y += 8
    head = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{y + 12}" viewBox="0 0 {_WIDTH} {y + 12}" '
        'role="img" font-family="system-ui, sans-serif" font-size="13" fill="#1f2328">',
        f"<title>{escape('; '.join(panels))}</title>",
        '<rect width="100%" height="100%" fill="#fff"/>',
    ]
    return "\n".join([*head, *marks, "</svg>\n"])
