/* terminal.h: the whole screen and the keyboard, through ncurses. */
#ifndef LP_TOP_TERMINAL_H
#define LP_TOP_TERMINAL_H

#include <stddef.h>

enum lp_style {
    LP_STYLE_PLAIN,
    LP_STYLE_STRONG,
    LP_STYLE_HEADING,
    LP_STYLE_WARNING,
    LP_STYLE_ALARM,
};

/* A key is one of these, or a byte. */
enum lp_key {
    LP_KEY_NONE = 256,
    LP_KEY_UP,
    LP_KEY_DOWN,
    LP_KEY_PAGE_UP,
    LP_KEY_PAGE_DOWN,
    LP_KEY_REDRAW, /* the size changed, or a key without a meaning was pressed */
    LP_KEY_HANGUP,
};

struct lp_size {
    int rows, columns;
};

/* Fails the command unless standard input and output are a terminal that can be drawn on. */
void lp_terminal_check(void);

/* In the background, stops until the shell brings us to the foreground. */
void lp_terminal_await(void);

/* Takes the screen, and gives it back as it was. */
void lp_terminal_enter(void);
void lp_terminal_leave(void);

/* Does not wait. */
int lp_terminal_key(void);

/* A frame starts blank, and is seen once it is shown. */
struct lp_size lp_terminal_draw(void);
void lp_terminal_show(void);

/* The cells that a text takes. Any bytes will do: what cannot be shown safely is replaced. */
int lp_terminal_width(const char *text);

/* Fills `width` cells, or those of them that the screen has. A longer text is cut, with dots. */
void lp_terminal_put(int row, int column, int width, enum lp_style style, const char *text);

#endif
