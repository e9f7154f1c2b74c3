/* abi.h: Remotery's interface, as its bindings declare it. No name, number or layout may change.
 *
 * These functions are all that the library exports. They do not change errno, and take a NULL
 * wherever they take a pointer. docs/reference/remotery.md says how they behave.
 */
#ifndef LP_RMT_ABI_H
#define LP_RMT_ABI_H

#include <stdint.h>

typedef enum {
    RMT_ERROR_NONE = 0,
    RMT_ERROR_INVALID_INPUT = 3,
    RMT_ERROR_REMOTERY_NOT_CREATED = 32
} rmtError;

typedef enum { RMT_SampleType_CPU = 0, RMT_SampleType_OpenGL = 4 } rmtSampleType;

enum { RMTSF_Aggregate = 1, RMTSF_Recursive = 2, RMTSF_Root = 4, RMTSF_SendOnClose = 8 };
enum { RMT_PropertyFlags_FrameReset = 1 };

typedef enum {
    RMT_PropertyType_rmtGroup,
    RMT_PropertyType_rmtBool,
    RMT_PropertyType_rmtS32,
    RMT_PropertyType_rmtU32,
    RMT_PropertyType_rmtF32,
    RMT_PropertyType_rmtS64,
    RMT_PropertyType_rmtU64,
    RMT_PropertyType_rmtF64
} rmtPropertyType;

typedef uint32_t rmtBool;
typedef struct lp_rmt_instance Remotery;
typedef struct lp_rmt_sample rmtSample;
typedef struct lp_rmt_tree rmtSampleTree;

typedef union {
    rmtBool Bool;
    int32_t S32;
    uint32_t U32;
    float F32;
    int64_t S64;
    uint64_t U64;
    double F64;
} rmtPropertyValue;

typedef struct rmtProperty {
    rmtBool initialised;
    rmtPropertyType type;
    uint32_t flags;
    rmtPropertyValue value, lastFrameValue, prevValue;
    uint32_t prevValueFrame;
    const char *name, *description;
    rmtPropertyValue defaultValue;
    struct rmtProperty *parent, *firstChild, *lastChild, *nextSibling;
    uint32_t nameHash, uniqueID;
} rmtProperty;

typedef struct {
    uint16_t port;
    rmtBool reuse_open_port, limit_connections_to_localhost, enableThreadSampler;
    uint32_t msSleepBetweenServerUpdates, messageQueueSizeInBytes, maxNbMessagesPerUpdate;
    void *(*malloc)(void *context, uint32_t size);
    void *(*realloc)(void *context, void *block, uint32_t size);
    void (*free)(void *context, void *block);
    void *mm_context;
    void (*input_handler)(const char *line, void *context);
    void (*sampletree_handler)(void *context, rmtSampleTree *tree);
    void *sampletree_context;
    void (*snapshot_callback)(void *context, rmtProperty *root);
    void *snapshot_context, *input_handler_context;
    const char *logPath;
} rmtSettings;

typedef struct {
    rmtSample *sample, *initial;
} rmtSampleIterator;

typedef struct {
    rmtProperty *property, *initial;
} rmtPropertyIterator;

#pragma GCC visibility push(default)

rmtSettings *_rmt_Settings(void);
rmtError _rmt_CreateGlobalInstance(Remotery **instance);
void _rmt_DestroyGlobalInstance(Remotery *instance);
void _rmt_SetGlobalInstance(Remotery *instance);
Remotery *_rmt_GetGlobalInstance(void);
void *CreateGlobalInstance(void);
void DestroyGlobalInstance(void *instance);
void SetGlobalInstance(void *instance);
void *GetGlobalInstance(void);
const char *rmt_GetLastErrorMessage(void);
uint32_t _rmt_HashString32(const char *text, int length, uint32_t seed);

void _rmt_SetCurrentThreadName(const char *name);
void _rmt_LogText(const char *text);
rmtError _rmt_MarkFrame(void);
void _rmt_BeginCPUSample(const char *name, uint32_t flags, uint32_t *hash_cache);
void _rmt_EndCPUSample(void);

void _rmt_BindOpenGL(void);
void _rmt_UnbindOpenGL(void);
void _rmt_BeginOpenGLSample(const char *name, uint32_t *hash_cache);
void _rmt_EndOpenGLSample(void);

const char *_rmt_SampleTreeGetThreadName(rmtSampleTree *tree);
rmtSample *_rmt_SampleTreeGetRootSample(rmtSampleTree *tree);
void _rmt_IterateChildren(rmtSampleIterator *iterator, rmtSample *sample);
rmtBool _rmt_IterateNext(rmtSampleIterator *iterator);
const char *_rmt_SampleGetName(rmtSample *sample);
uint32_t _rmt_SampleGetNameHash(rmtSample *sample);
uint32_t _rmt_SampleGetCallCount(rmtSample *sample);
uint64_t _rmt_SampleGetStart(rmtSample *sample);
uint64_t _rmt_SampleGetTime(rmtSample *sample);
uint64_t _rmt_SampleGetSelfTime(rmtSample *sample);
void _rmt_SampleGetColour(rmtSample *sample, uint8_t *red, uint8_t *green, uint8_t *blue);
rmtSampleType _rmt_SampleGetType(rmtSample *sample);

void _rmt_PropertySetValue(rmtProperty *property);
void _rmt_PropertyAddValue(rmtProperty *property, rmtPropertyValue added);
rmtError _rmt_PropertySnapshotAll(void);
void _rmt_PropertyFrameResetAll(void);
void _rmt_PropertyIterateChildren(rmtPropertyIterator *iterator, rmtProperty *property);
rmtBool _rmt_PropertyIterateNext(rmtPropertyIterator *iterator);
rmtPropertyType _rmt_PropertyGetType(rmtProperty *property);
uint32_t _rmt_PropertyGetNameHash(rmtProperty *property);
const char *_rmt_PropertyGetName(rmtProperty *property);
const char *_rmt_PropertyGetDescription(rmtProperty *property);
rmtPropertyValue _rmt_PropertyGetValue(rmtProperty *property);

#pragma GCC visibility pop

#endif
