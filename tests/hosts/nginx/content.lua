require("app").handle_item()
