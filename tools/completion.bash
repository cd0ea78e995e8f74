# Bash completion for verbena. The flags come from each subcommand's own help.

_verbena() {
  local verbena=$1 word=$2 previous=$3 subcommand=${COMP_WORDS[1]} choices='' at
  if ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W 'run env ls stat top inject sysfs doctor lab --help --version' -- "$word")
    return
  fi

  # The first word that is neither a flag nor a flag's value starts the command to be run.
  if [[ $subcommand == run ]]; then
    for ((at = 2; at <= COMP_CWORD; ++at)); do
      [[ ${COMP_WORDS[at - 1]} == -- ]] && break
      [[ ${COMP_WORDS[at]} == [-=]* ]] && continue
      [[ ${COMP_WORDS[at - 1]} == [-=]* && ${COMP_WORDS[at - 1]} != --check && ${COMP_WORDS[at - 1]} != --trace ]] || break
    done
    if ((at == COMP_CWORD)); then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
      return
    fi
    ((at < COMP_CWORD)) && return
  fi

  case $previous in
    --format) choices='sh systemd docker github' ;;
    --link-layer) choices='ethernet infiniband' ;;
    --log) choices='error warn info' ;;
    --netdev) choices=$(awk -F '[: ]+' 'NR > 2 { sub(/^ +/, ""); print $1 }' /proc/net/dev) ;;
    *)
      if [[ $word == -* ]]; then
        choices=$("$verbena" "$subcommand" --help 2>/dev/null | grep -oP '^ +(-h,)?\K--[a-z-]+')
      elif [[ $subcommand == inject ]] && ((COMP_CWORD == 3)); then
        choices='qp-fatal cq-error port-down port-up device-fatal'
      elif [[ $subcommand =~ ^(ls|stat|top|inject)$ ]]; then
        choices=$("$verbena" stat 2>/dev/null | grep -oE '^[0-9]+')
      fi
      ;;
  esac
  # compgen -W is not used here, because it would expand shell syntax in an interface's name.
  local choice
  COMPREPLY=()
  while read -r choice; do
    [[ -n $choice && $choice == "$word"* ]] && COMPREPLY+=("$(printf %q "$choice")")
  done <<<"${choices// /$'\n'}"
  return 0
}

complete -o default -F _verbena verbena
