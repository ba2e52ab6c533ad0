#include "report/style.h"

/* The hues stay apart for the colour-blind, and marks differ in shape too. */
static const char colours[] =
    ":root{color-scheme:light dark;--page:#f4f5f7;--card:#fff;--ink:#1b2028;--soft:#5b6472;"
    "--rule:#e2e5ea;--model:#1668d4;--measured:#252b34;--baseline:#d9820b;--good:#14794a;"
    "--warn:#a85f00;--bad:#cc2f3d;--c0:#cdd3dc}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#101318;--card:#1a1e25;--ink:#e6e9ee;"
    "--soft:#9ba5b4;--rule:#2e343e;--model:#58a6ff;--measured:#eef1f5;--baseline:#f0a53a;"
    "--good:#4cc38a;--warn:#f0a53a;--bad:#ff6b76;--c0:#454e5c}}\n";

/* For pages to use:
 *   section           a card
 *   .columns          its children stand side by side where there is room
 *   .tiles            holds html_tile()s
 *   .lead, .note      a conclusion, and small print
 *   .good .warn .bad  the colour of text, or of the edge of a .lead
 *   dl                names and values
 *   .scroll           holds a table that may be wider than a phone
 *   .number           a cell that is aligned right
 *   .name, .time      cells that wrap anywhere, and between date and time
 *   .problems         a list below a .lead
 *   .channels, .trend a table with sparklines, and their cells
 *   .wide             is left out on a phone */
static const char page[] =
    "*{box-sizing:border-box}\n"
    "body{margin:0;background:var(--page);color:var(--ink);overflow-wrap:anywhere;"
    "font:15px/1.45 system-ui,sans-serif;-webkit-text-size-adjust:100%}\n"
    "main{max-width:1080px;margin:auto;padding:24px 16px}\n"
    "h1{font-size:26px;line-height:1.2;margin:0}h2{font-size:20px;margin:0 0 10px}\n"
    "h3{font-size:15px;margin:26px 0 6px}p{margin:6px 0}a{color:var(--model)}\n"
    "section{background:var(--card);border:1px solid var(--rule);border-radius:10px;"
    "padding:20px 24px;margin:16px 0}\n"
    ".columns{display:grid;grid-template-columns:repeat(auto-fit,minmax(min(340px,100%),1fr));"
    "gap:0 40px}\n"
    ".good{color:var(--good)}.warn{color:var(--warn)}.bad{color:var(--bad)}\n"
    ".note{color:var(--soft);font-size:13px}.note.warn{color:var(--warn)}\n"
    "h2 .note,h3 .note{display:inline-block;font-weight:400}h2 .note{margin-left:10px}\n"
    "h1 a,h2 a{color:inherit;text-decoration-color:var(--rule)}\n"
    ".problems{margin:6px 0;padding-left:32px;font-size:14px}\n"
    "pre{background:var(--page);border-radius:8px;padding:10px 12px;white-space:pre-wrap}\n"
    ".lead{font-size:16px;color:var(--ink);border-left:4px solid var(--soft);"
    "padding:2px 0 2px 12px}\n"
    ".lead.good{border-color:var(--good)}.lead.warn{border-color:var(--warn)}"
    ".lead.bad{border-color:var(--bad)}\n"
    ".tiles{display:grid;grid-template-columns:repeat(auto-fit,minmax(135px,1fr));gap:10px;"
    "margin:16px 0 0}\n"
    ".tiles>div{background:var(--page);border-radius:8px;padding:10px 12px}\n"
    ".tiles span,.tiles small{display:block;color:var(--soft);font-size:13px}\n"
    ".tiles b{font-size:24px;font-weight:600;line-height:1.3}\n"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:4px 18px;margin:0;font-size:14px}\n"
    "dt{color:var(--soft)}dd{margin:0}summary{cursor:pointer;color:var(--model);margin:8px 0}\n"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;font-size:13px;width:100%}\n"
    "th,td{text-align:left;vertical-align:top;padding:5px 14px 5px 0;overflow-wrap:break-word;"
    "border-bottom:1px solid var(--rule)}th{color:var(--soft);font-weight:500}\n"
    "td.name{overflow-wrap:anywhere;min-width:7em}td.time{min-width:7em}\n"
    ".channels td{vertical-align:middle}.trend{width:240px;white-space:nowrap;padding-right:0}\n"
    ".number{text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums}\n"
    "@media(max-width:700px){main{padding:16px 8px}section{padding:14px 12px}h1{font-size:22px}"
    "h2{font-size:17px}.trend{width:76px}.trend .spark{width:76px}"
    ".wide{display:none}}\n"
    "@media print{*{print-color-adjust:exact}figure{break-inside:avoid}}\n";

static const char plots[] =
    "figure{margin:0}svg{overflow:visible}.chart{display:block;width:100%}\n"
    "svg text{font-size:11px;fill:var(--soft)}.grid{stroke:var(--rule)}\n"
    "svg path{vector-effect:non-scaling-stroke;stroke-linejoin:round;stroke-linecap:round}\n"
    ".model{color:var(--model)}.measured{color:var(--measured)}.baseline{color:var(--baseline)}"
    ".plain{color:var(--soft)}\n"
    ".line,.dots{fill:none;stroke:currentColor;stroke-width:2}.line.measured{stroke-width:1}"
    ".dots{stroke-width:4}.goal{stroke:var(--soft);stroke-dasharray:5 4}\n"
    ".area{fill:currentColor;stroke:currentColor;stroke-width:1;opacity:.22}"
    ".area.measured{opacity:.2}\n"
    ".learned{fill:var(--baseline);opacity:.13}\n"
    ".solid{fill:currentColor}.hollow{fill:var(--card);stroke:currentColor;stroke-width:1.5}\n"
    ".c0{color:var(--c0)}.c1{color:#2f7de1}.c2{color:#e69f00}.c3{color:#009e73}.c4{color:#cc79a7}"
    ".c5{color:#7fd0f5}.c6{color:#b4500a}.c7{color:#7c6aa8}\n"
    ".legend{display:flex;flex-wrap:wrap;gap:2px 16px;font-size:13px;color:var(--soft);"
    "margin:0 0 6px}.legend svg{margin-right:5px;vertical-align:-1px}\n"
    ".spark{width:140px;max-width:100%;height:26px;vertical-align:middle}\n"
    ".bars{display:grid;grid-template-columns:fit-content(50%) 1fr max-content;gap:5px 10px;"
    "align-items:center;font-size:13px;margin:10px 0}.bars svg{width:100%;height:14px}\n"
    "@media(max-width:700px){.bars.long{grid-template-columns:1fr max-content;row-gap:0}"
    ".bars.long .name{grid-column:1/-1;margin-top:5px}}\n"
    ".confusion{width:auto}.confusion th,.confusion td{padding:7px 12px;text-align:right;"
    "vertical-align:middle;border:2px solid var(--card);max-width:12em}\n"
    ".confusion th[colspan]{text-align:left;padding-bottom:0}.confusion td{white-space:nowrap}\n"
    ".hit{background:rgba(47,125,225,var(--share))}.miss{background:rgba(225,60,70,var(--share))}"
    "\n";

void style_write(FILE *out)
{
    fprintf(out, "<style>\n%s%s%s</style>\n", colours, page, plots);
}
