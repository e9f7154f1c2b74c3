-- luacheck: read globals vim
for i = 1, 1000 do vim.api.nvim_set_keymap("n", "<leader>" .. i, ":echo " .. i .. "<cr>", {}) end
