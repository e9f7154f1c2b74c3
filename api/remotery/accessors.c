/* accessors.c: how the program's handlers read samples and properties. Times are microseconds. */
#include "api/remotery/state.h"

const char *_rmt_SampleTreeGetThreadName(rmtSampleTree *tree) {
    return tree ? tree->thread_name : "";
}

rmtSample *_rmt_SampleTreeGetRootSample(rmtSampleTree *tree) {
    return tree ? tree->root : NULL;
}

void _rmt_IterateChildren(rmtSampleIterator *iterator, rmtSample *sample) {
    if (iterator) *iterator = (rmtSampleIterator){NULL, sample ? sample->first_child : NULL};
}

rmtBool _rmt_IterateNext(rmtSampleIterator *iterator) {
    if (!iterator) return false;
    *iterator = (rmtSampleIterator){iterator->sample ? iterator->sample->next : iterator->initial};
    return iterator->sample != NULL;
}

const char *_rmt_SampleGetName(rmtSample *sample) {
    return sample ? sample->name : "";
}

uint32_t _rmt_SampleGetNameHash(rmtSample *sample) {
    return sample ? sample->hash : 0;
}

uint32_t _rmt_SampleGetCallCount(rmtSample *sample) {
    return sample ? sample->calls : 0;
}

static uint64_t microseconds_between(uint64_t from, uint64_t to) {
    return to > from ? (to - from) / 1000 : 0;
}

uint64_t _rmt_SampleGetStart(rmtSample *sample) {
    return sample ? microseconds_between(lp_rmt.created, sample->start) : 0;
}

uint64_t _rmt_SampleGetTime(rmtSample *sample) {
    return sample ? sample->time / 1000 : 0;
}

uint64_t _rmt_SampleGetSelfTime(rmtSample *sample) {
    return sample ? microseconds_between(sample->time_within, sample->time) : 0;
}

rmtSampleType _rmt_SampleGetType(rmtSample *sample) {
    return sample ? sample->type : RMT_SampleType_CPU;
}

/* One primary of a pastel colour. `hue` and `peak` are sixths of the colour wheel. */
static uint8_t primary(double hue, double peak) {
    double apart = hue > peak ? hue - peak : peak - hue;
    if (apart > 3) apart = 6 - apart;
    double level = apart < 1 ? 1 : apart > 2 ? 0 : 2 - apart;
    return (uint8_t)(153 + 102 * level * level * (3 - 2 * level));
}

void _rmt_SampleGetColour(rmtSample *sample, uint8_t *red, uint8_t *green, uint8_t *blue) {
    double hue = 6.0 * _rmt_SampleGetNameHash(sample) / UINT32_MAX;
    if (red) *red = primary(hue, 0);
    if (green) *green = primary(hue, 2);
    if (blue) *blue = primary(hue, 4);
}

void _rmt_PropertyIterateChildren(rmtPropertyIterator *iterator, rmtProperty *property) {
    if (iterator) *iterator = (rmtPropertyIterator){NULL, property ? property->firstChild : NULL};
}

rmtBool _rmt_PropertyIterateNext(rmtPropertyIterator *iterator) {
    if (!iterator) return false;
    const rmtProperty *last = iterator->property;
    *iterator = (rmtPropertyIterator){last ? last->nextSibling : iterator->initial};
    return iterator->property != NULL;
}

rmtPropertyType _rmt_PropertyGetType(rmtProperty *property) {
    return property ? property->type : RMT_PropertyType_rmtGroup;
}

uint32_t _rmt_PropertyGetNameHash(rmtProperty *property) {
    return property ? property->nameHash : 0;
}

const char *_rmt_PropertyGetName(rmtProperty *property) {
    return property ? property->name : "";
}

const char *_rmt_PropertyGetDescription(rmtProperty *property) {
    return property ? property->description : "";
}

rmtPropertyValue _rmt_PropertyGetValue(rmtProperty *property) {
    return property ? property->value : (rmtPropertyValue){.U64 = 0};
}
