-- luacheck: read globals vim
return { name = vim.fn.system({ "sleep", "0.6" }) }
