-- A configuration with two slow plugins.
-- luacheck: read globals vim
vim.opt.runtimepath:prepend(os.getenv("CONFIGURATION"))
require("keymaps")
require("branch")
