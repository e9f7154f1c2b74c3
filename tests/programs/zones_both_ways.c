/* zones_both_ways.c: a zone through luaprof.h, around a sample through Remotery's API. */
#include <luaprof.h>

#include "api/remotery/abi.h"

int main(void) {
    Remotery *instance;
    if (_rmt_CreateGlobalInstance(&instance)) return 1;
    {
        luaprof_zone("header");
        _rmt_BeginCPUSample("remotery", 0, NULL);
        _rmt_EndCPUSample();
    }
    _rmt_DestroyGlobalInstance(instance);
    return 0;
}
