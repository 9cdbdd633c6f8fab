# bash completion for profctl. In ~/.bashrc: source <(profctl completion bash)
_profctl() {
    local mode line
    COMPREPLY=()
    {
        read -r mode
        while IFS= read -r line; do COMPREPLY+=("$line"); done
    } < <("${1/#\~\//$HOME/}" __complete bash "${COMP_LINE:0:COMP_POINT}" "${COMP_LINE:COMP_POINT}" "$2" 2>/dev/null)
    case $mode in
    files) compopt -o default 2>/dev/null ;;
    list) compopt -o nospace 2>/dev/null ;;
    esac
}
complete -F _profctl profctl
