"""A bar chart of speed ratios, as SVG."""

from html import escape

WIDTH, LEFT, TOP, BAR_SPAN, ROW = 640, 110, 60, 460, 28


def text(x: float, y: float, content: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(content)}</text>'


def draw_ratios(ratios: dict[str, float], hardware: str) -> str:
    unit = BAR_SPAN / max(1, *ratios.values())
    bottom = TOP + ROW * len(ratios)
    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(
            12,
            24,
            "Training speed, as a multiple of the faster of JAX and PyTorch",
            'font-weight="bold"',
        ),
        text(12, 44, hardware, 'fill="#555"'),
    ]
    for row, (name, ratio) in enumerate(ratios.items()):
        y = TOP + ROW * row
        parts += [
            text(LEFT - 8, y + 15, name, 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y}" width="{ratio * unit:.0f}" height="20" fill="#2a7ab0"/>',
            text(LEFT + max(ratio, 1) * unit + 6, y + 15, f"{ratio:.1f}"),
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 4}V{bottom}" stroke="black" stroke-dasharray="3"/>',
        text(LEFT + unit, bottom + 16, "the peer", 'text-anchor="middle" fill="#555"'),
    ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="14">\n' + "\n".join(parts) + "\n</svg>\n"
    )
