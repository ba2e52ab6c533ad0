# Makes the page tanhd.ini(5) from config/tanhd.ini, so that each key is explained in one place.
#
# There, a paragraph is comments ("; text") and then the keys (";key = value") or the section that
# they explain.

function escaped(text) {
    gsub(/\\/, "\\\\e", text)
    gsub(/-/, "\\\\-", text)
    return "\\&" text
}

function end_paragraph() {
    if (keys != "")
        printf "%s%s", keys, prose
    else if (prose != "")
        printf "%s%s", (after_heading ? "" : ".PP\n"), prose
    if (keys prose != "")
        after_heading = 0
    keys = prose = ""
}

BEGIN {
    print ".TH TANHD.INI 5 2026-12-26 tanhd"
    print ".SH NAME"
    print "tanhd.ini \\- the configuration of tanhd"
    print ".SH SYNOPSIS"
    print ".I /etc/tanhd/tanhd.ini"
    print ".SH DESCRIPTION"
    after_heading = 1
}

# Text that stands before a section is about that section.
/^;?\[/ {
    sub(/^;/, "")
    if (!sections++)
        print ".SH SECTIONS"
    print ".SS " escaped($0)
    after_heading = 1
    prose = held
    held = ""
    end_paragraph()
    next
}

/^;?[a-z_0-9]+ =/ {
    sub(/^;/, "")
    keys = keys (keys == "" ? ".TP" : ".TQ") "\n\\fB" escaped($0) "\\fR\n"
    next
}

/^; / {
    if (keys != "")
        end_paragraph()
    sub(/^; +/, "")
    prose = prose escaped($0) "\n"
    next
}

keys == "" && sections {
    held = held prose
    prose = ""
    next
}

{ end_paragraph() }

END {
    prose = prose held
    end_paragraph()
    print ".SH SEE ALSO"
    print ".BR tanhctl (1),"
    print ".BR tanhd (8),"
    print ".I /usr/share/doc/tanhd/configuration.md"
}
