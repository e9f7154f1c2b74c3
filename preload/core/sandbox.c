#include "preload/core/sandbox.h"

struct lp_sandbox lp_sandbox;
