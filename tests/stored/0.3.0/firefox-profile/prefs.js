user_pref("devtools.chrome.enabled", false);
user_pref("a", 1);
user_pref("devtools.debugger.remote-enabled", true);
user_pref("devtools.chrome.enabled", true);
user_pref("devtools.debugger.prompt-connection", false);
