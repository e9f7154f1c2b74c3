-- Only HTTP, on loopback. With no server-to-server module, nothing is looked up or dialled.
-- luacheck: ignore 111 113
run_as_root = true
pidfile = ENV_FOLDER .. "/pid"
data_path = ENV_FOLDER
certificates = ENV_FOLDER
plugin_paths = { ENV_SCRIPTS }
log = { warn = ENV_FOLDER .. "/log" }
-- Lua's usual pause. With Prosody's own, the collector truly takes 50 to 60% of the CPU here.
gc = { mode = "incremental", threshold = 200, speed = 100 }
modules_enabled = { "item" }
modules_disabled = { "c2s", "s2s", "s2s_auth_certs", "offline" }
interfaces = { "127.0.0.1" }
http_interfaces = { "127.0.0.1" }
http_ports = { tonumber(ENV_PORT) }
https_ports = {}
http_default_host = "localhost"

VirtualHost "localhost"
