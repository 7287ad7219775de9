#!/usr/bin/env bash
# Turns a page of the manual into a compressed man page: render.sh LOWDOWN VERSION PAGE OUTPUT
set -euo pipefail
lowdown=$1 version=$2 page=$3 output=$4
name=$(basename "$page" .md)
[[ $name == *.1 ]] && opening=SYNOPSIS || opening=DESCRIPTION

# The title "# psctl-job(5): summary" becomes the NAME section, which whatis reads, and the text
# below it the opening one. A link to another page becomes its name.
as_man_markdown() {
  sed -E -e '1 s/^# ([a-z0-9-]+)\([0-9]\): (.*)/# NAME\n\n\1 - \2\n\n# '"$opening"'/' \
    -e 's/^## (.*)/# \1/' -e 's/^### /## /' \
    -e 's/\[(psctl[a-z0-9-]*)(\([0-9]\))\]\([^)]*\)/**\1**\2/g' \
    -e 's/\[([^]]*)\]\((psctl[a-z0-9-]*)\.([0-9])\.md\)/\1 (see **\2**(\3))/g' "$page"
}

# Tables of prose do not fit a terminal, so each row becomes a term with its other cells below it.
tables_as_lists() {
  awk '
    !/^\|/ { row = 0; print; next }
    ++row == 2 { next }
    {
      gsub(/\\\|/, "\001")
      count = split($0, cells, / *\| */) - 1
      if (row == 1) {
        for (i = 2; i <= count; ++i) titles[i] = cells[i]
        if (cells[2] !~ /^(|Setting|Option)$/) print "*" cells[2] (count == 3 ? " / " cells[3] : "") ":*\n"
        next
      }
      text = ""
      for (i = 3; i <= count; ++i) {
        titled = count > 3 && titles[i] != "Meaning"
        if (cells[i] != "") text = text (titled ? titles[i] ": " : "") cells[i] ". "
      }
      entry = (cells[2] != "" ? cells[2] : "-") "\n: " text "\n"
      gsub(/\001/, "|", entry)
      print entry
    }'
}

mkdir -p "$(dirname "$output")"
as_man_markdown | tables_as_lists |
  "$lowdown" -s -Tman --out-no-smarty --parse-no-super --parse-no-metadata --parse-no-autolink \
    -M "title=${name%.*}" -M "section=${name##*.}" -M "source=psctl $version" -M "date=" |
  gzip -9n >"$output"
