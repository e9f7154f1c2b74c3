/* folders.h: the folders in which a relative chunk name may be a file.
 *
 * A host may name a chunk from any root, as LÖVE does from the game's folder. The list only grows,
 * over all processes, so a search can go on where it stopped.
 */
#ifndef LP_PROCESS_FOLDERS_H
#define LP_PROCESS_FOLDERS_H

#include <stdbool.h>
#include <sys/types.h>

#include "src/base/alloc.h"
#include "src/base/map.h"

/* What is known of the process that loaded a chunk. */
struct lp_whereabouts {
    pid_t pid;          /* 0 if it may not be looked into */
    const char *folder; /* its working folder at first sight, or empty */
};

struct lp_folder {
    char *path;
    bool is_guess; /* nothing says that the program keeps code there */
    int depth;     /* how many levels of its subfolders are guessed too */
};

/* Start it zeroed. */
struct lp_folders {
    LP_ARRAY(struct lp_folder) list;
    struct lp_map places;  /* by device and inode: its place in `list` plus 1 */
    struct lp_map visited; /* the processes whose folders are on the list */
    size_t listed;         /* the folders before this one have had their subfolders added */
    size_t guesses, entries_read;
};

/* Adds the process's working folder of this moment. */
void lp_folders_add_working(struct lp_folders *folders, struct lp_whereabouts where);

/* Adds those of its command line, its environment, its program and its open files. */
void lp_folders_add_process(struct lp_folders *folders, struct lp_whereabouts where);

/* Adds some subfolders. Returns false if there are no more. */
bool lp_folders_widen(struct lp_folders *folders);

void lp_folders_free(struct lp_folders *folders);

#endif
