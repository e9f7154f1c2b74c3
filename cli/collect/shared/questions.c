#include "cli/collect/shared/questions.h"

#include "cli/native/hidden.h"

/* The path serves where the process is closed to us. Either way the key must fit. */
static const struct lp_hidden_file *file_of(const struct lp_track *track,
                                            const struct lp_long_question *question) {
    const char *path = (const char *)(question + 1);
    const struct lp_hidden_file *hidden = NULL;
    struct lp_maps maps;
    if (track->may_read && lp_maps_read(&maps, track->tid) == 0) {
        hidden = lp_hidden_in_mapping(&maps, lp_mapping_at(&maps, question->address));
        lp_maps_free(&maps);
    }
    if (!hidden || hidden->key != question->key) hidden = lp_hidden_in(path, 0, path);
    return hidden->key == question->key && hidden->lua.api.family ? hidden : NULL;
}

bool lp_read_question(struct lp_stream *stream, struct lp_payload payload) {
    static const struct lp_answer unread = {
        .declined = "it has no symbols, and luaprof cannot read its file"};
    const struct lp_long_question *question = payload.bytes;
    struct lp_answers *answers = &stream->pool->map.header->answers;
    if (!question->key) return false;
    lp_map_put(&stream->shared->unreached->asked, question->key, 1);
    for (size_t i = 0; i < LP_ANSWERS; i++)
        if (answers->keys[i] == question->key) return true;
    const struct lp_hidden_file *hidden = file_of(stream->track, question);
    lp_answers_post(answers, question->key, hidden ? &hidden->answer : &unread);
    return true;
}
