# PowerShell completion for profctl.
# In $PROFILE: profctl completion powershell | Out-String | Invoke-Expression
Register-ArgumentCompleter -Native -CommandName profctl -ScriptBlock {
    param($word, $command, $cursor)
    $at = $cursor - $command.Extent.StartOffset
    $text = $command.Extent.Text.PadRight($at)
    $before = $text.Substring(0, $at)
    $lines = @(& $command.GetCommandName() __complete powershell $before " $($text.Substring($at))")
    # PowerShell reads a,b as an array, and replaces only its last item.
    $inArray = $before -match ',[^\s,]*$' -and $word -notmatch ','
    $lines | Select-Object -Skip 1 | ForEach-Object {
        $value, $description = $_ -split "`t", 2
        if ($inArray) { $value = $value.Substring($value.LastIndexOf(',') + 1) }
        $typed = $value
        if ($value -match '[^\w.,=+/-]') {
            $escape = [System.Management.Automation.Language.CodeGeneration]
            $typed = "'" + $escape::EscapeSingleQuotedStringContent($value) + "'"
        }
        if (-not $description) { $description = $value }
        [System.Management.Automation.CompletionResult]::new($typed, $value, 'ParameterValue', $description)
    }
}
