# Bash completion for psctl. Commands and options are read from --help, so they never fall behind.
# Where this offers nothing, bash offers file names.

_psctl() {
  local program=${1/#\~/$HOME} word=$2 previous=$3 next=1 command=() help choices
  while help=$("$program" "${command[@]}" --help 2>/dev/null) || return 0; do
    choices=$(sed -n '/^Subcommands:/,$ s/^  \([a-z-]\+\) .*/\1/p' <<<"$help")
    [[ -n $choices ]] && ((next < COMP_CWORD)) || break
    command+=("${COMP_WORDS[next++]}")
  done
  if [[ $word == -* ]]; then
    choices=$(sed -n 's/^  \(-.,\)\?\(--[a-z-]\+\).*/\2/p' <<<"$help")
  elif [[ -z $choices ]]; then
    case "${command[*]}: $previous" in
      *": --format") choices="native onnx text" ;;
      *": --vectors") choices="fp32 fp16 int8" ;;
      *": --language") choices="c c++" ;;
      *": --accessor") choices="CtrCommonAccessor CtrDoubleAccessor SparseAccessor" ;;
      "plugin new: new") choices="accessor optimizer" ;;
      "plugin list: "* | "plugin check: check")
        [[ $word == */* ]] ||
          choices=$("$program" plugin list | sed -n 's/^[a-z]\+ \([^:]*\):.*/\1/p')
        compopt -o plusdirs 2>/dev/null
        ;;
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _psctl psctl
