#include "cli/top/terminal.h"

#include <curses.h>
#include <limits.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "cli/io/message.h"
#include "src/base/text.h"

#include <term.h> /* last: it defines common words, such as `columns` */
#undef columns

#define DOTS 3
#define WIDTH_FOR_DOTS 12
#define LINE_WIDTH 7    /* with its colon */
#define ESCAPE_DELAY 25 /* milliseconds for the rest of a key's sequence; recording waits */
#define CONTROL_L '\f'

enum pair { YELLOW = 1, RED };

static SCREEN *screen;
static bool in_colour;
static volatile sig_atomic_t was_resized;

void lp_terminal_check(void) {
    const char *name = getenv("TERM");
    int cause;
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        lp_fail("top needs a terminal, and standard %s is not one; for a summary as text, use "
                "'luaprof attach --duration 5s PID'",
                isatty(STDOUT_FILENO) ? "input" : "output");
    if (!name || !name[0]) lp_fail("TERM is not set; set it to the terminal's type, such as xterm");
    if (setupterm(name, STDOUT_FILENO, &cause) != OK)
        lp_fail("TERM: '%s' is not a known type of screen; install its terminfo entry, or try "
                "TERM=xterm",
                name);
    if (!cursor_address)
        lp_fail("TERM: a '%s' terminal cannot move its cursor, which top needs; try TERM=xterm",
                name);
    del_curterm(cur_term);
}

void lp_terminal_await(void) {
    tcdrain(STDOUT_FILENO); /* which raises SIGTTOU in the background */
}

/* The handlers that ncurses sets for these would touch the terminal from the background. */
static void open_screen(void) {
    struct sigaction interrupt, terminate;
    sigaction(SIGINT, NULL, &interrupt);
    sigaction(SIGTERM, NULL, &terminate);
    if (!(screen = newterm(NULL, stdout, stdin))) lp_fail("cannot set up the terminal");
    sigaction(SIGINT, &interrupt, NULL);
    sigaction(SIGTERM, &terminate, NULL);
}

/* ncurses sets no handler if ours is there first. With its own, it might take a new size just as it
 * shows a page. */
static void note_resize(int number) {
    (void)number;
    was_resized = true;
}

/* getch would show the page that was laid out for the old size, so that is erased. */
static int follow_size(void) {
    struct winsize size;
    was_resized = false;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) resizeterm(size.ws_row, size.ws_col);
    erase();
    clearok(curscr, true); /* the terminal may have had another size meanwhile */
    return LP_KEY_REDRAW;
}

static void start(void) {
    setlocale(LC_CTYPE, "");
    signal(SIGWINCH, note_resize);
    open_screen();
    atexit(lp_terminal_leave);
    in_colour = lp_screen_of(stdout).colour && has_colors() && start_color() == OK &&
                use_default_colors() == OK;
    if (in_colour) {
        init_pair(YELLOW, COLOR_YELLOW, -1);
        init_pair(RED, COLOR_RED, -1);
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY);
    typeahead(-1);
    curs_set(0);
}

void lp_terminal_enter(void) {
    if (!screen) start();
    erase(); /* the last page may be of another size */
    refresh();
}

void lp_terminal_leave(void) {
    if (!isendwin()) endwin();
}

int lp_terminal_key(void) {
    struct pollfd input = {STDIN_FILENO, POLLIN};
    if (poll(&input, 1, 0) > 0 && input.revents & ~POLLIN) return LP_KEY_HANGUP;
    if (was_resized) return follow_size();
    int key = getch();
    switch (key) {
    case ERR: return LP_KEY_NONE;
    case KEY_UP: return LP_KEY_UP;
    case KEY_DOWN: return LP_KEY_DOWN;
    case KEY_PPAGE: return LP_KEY_PAGE_UP;
    case KEY_NPAGE: return LP_KEY_PAGE_DOWN;
    case CONTROL_L: clearok(curscr, true); return LP_KEY_REDRAW;
    default: return key > UCHAR_MAX ? LP_KEY_REDRAW : key;
    }
}

struct lp_size lp_terminal_draw(void) {
    erase();
    return (struct lp_size){LINES, COLS};
}

void lp_terminal_show(void) {
    refresh();
}

/* For the caller to free, with room to shorten it. The locale can show each character. */
static wchar_t *characters_of(const char *text) {
    char *clean = lp_clean(text, LP_FOR_TERMINAL), bytes[MB_LEN_MAX];
    wchar_t *characters = lp_alloc((strlen(clean) + DOTS + 1) * sizeof *characters),
            *out = characters;
    for (const char *at = clean; *at;) {
        uint32_t code;
        at += lp_decode(at, &code);
        bool can_show = wcwidth((wchar_t)code) >= 0 &&
                        wcrtomb(bytes, (wchar_t)code, &(mbstate_t){0}) != (size_t)-1;
        *out++ = can_show ? (wchar_t)code : L'?';
    }
    free(clean);
    return characters;
}

int lp_terminal_width(const char *text) {
    wchar_t *characters = characters_of(text);
    int width = wcswidth(characters, INT_MAX);
    free(characters);
    return width;
}

static attr_t attributes_of(enum lp_style style) {
    if (style == LP_STYLE_PLAIN) return A_NORMAL;
    if (style == LP_STYLE_HEADING) return A_REVERSE;
    if (style == LP_STYLE_STRONG || !in_colour) return A_BOLD;
    return A_BOLD | COLOR_PAIR(style == LP_STYLE_ALARM ? RED : YELLOW);
}

static size_t count_that_fit(const wchar_t *characters, int width) {
    size_t count = 0;
    while (characters[count] && (width -= wcwidth(characters[count])) >= 0) count++;
    return count;
}

/* A cut in the file of a closing "file:line" spares the line. */
static void shorten(wchar_t *characters, int width) {
    wchar_t *line = wcsrchr(characters, L':'),
            *cut = characters + count_that_fit(characters, width);
    if (!*cut) return;
    if (width < WIDTH_FOR_DOTS) {
        *cut = L'\0';
        return;
    }
    wchar_t ending[DOTS + LINE_WIDTH + 1] = L"...";
    if (line && wcslen(line) <= LINE_WIDTH && !line[1 + wcsspn(line + 1, L"0123456789")]) {
        cut = characters + count_that_fit(characters, width - DOTS - (int)wcslen(line));
        if (!wcschr(cut, L' ')) wcscat(ending, line);
    }
    wcscpy(characters + count_that_fit(characters, width - (int)wcslen(ending)), ending);
}

/* To fill the last cell of a screen of one column, ncurses would read outside its memory. */
void lp_terminal_put(int row, int column, int width, enum lp_style style, const char *text) {
    width = LP_MIN(width, COLS - column);
    if (width <= 0 || COLS == 1 || move(row, column) == ERR) return;
    wchar_t *characters = characters_of(text);
    shorten(characters, width);
    attrset(attributes_of(style));
    addwstr(characters);
    for (int used = wcswidth(characters, INT_MAX); used < width; used++) addch(' ');
    free(characters);
}
