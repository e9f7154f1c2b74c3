#include "src/lua/skynet.h"

/* skynet's loader sets a global, and loads a module, before it runs the service's script. */
bool lp_skynet_service(struct lp_tables *tables, char *name, size_t size) {
    bool is_skynet = lp_node_named(tables, tables->modules, "skynet.require") ||
                     lp_node_named(tables, tables->modules, "skynet.core");
    uint64_t globals = is_skynet ? lp_node_named(tables, tables->modules, "_G") : 0;
    uint64_t node =
        globals ? lp_node_named(tables, lp_nodes_of(tables, globals), "SERVICE_NAME") : 0;
    return node && lp_peek_text(tables->memory, lp_text_in(tables, node), name, size);
}
