# fish completion for profctl: profctl completion fish > ~/.config/fish/completions/profctl.fish
function __profctl_complete
    set -l before (commandline --cut-at-cursor --current-process | string collect)
    set -l whole (commandline --current-process | string collect)
    set -l after (string sub --start (math (string length -- "$before") + 1) -- "$whole")
    set -l program (commandline --tokenize --current-process)[1]
    set -l lines ($program __complete fish "$before" "$after" 2>/dev/null)
    if test "$lines[1]" = files
        __fish_complete_path (commandline --current-token)
    else
        string join \n -- $lines[2..]
    end
end
complete --command profctl --no-files --arguments '(__profctl_complete)'
