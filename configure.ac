AC_PREREQ([2.69])
AC_INIT([luaprof], [0.1.0])
AC_CONFIG_SRCDIR([cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

AS_CASE([$host], [x86_64-*-linux-gnu | aarch64-*-linux-gnu | x86_64-*-linux-musl | aarch64-*-linux-musl],
  [], [AC_MSG_ERROR([luaprof needs 64-bit Linux with glibc or musl, on x86-64 or aarch64])])
AM_CONDITIONAL([X86_64], [test "$host_cpu" = x86_64])

dnl musl has no macro of its own.
AC_CHECK_DECL([__GLIBC__], [libc=glibc], [libc=musl], [[#include <limits.h>]])
AM_CONDITIONAL([MUSL], [test "$libc" = musl])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <limits.h>
#if defined __GLIBC__ && __GLIBC__ * 100 + __GLIBC_MINOR__ < 231
#error
#endif]])], [], [AC_MSG_ERROR([luaprof needs glibc 2.31 or later to be built])])
dnl This function came with 1.2.3, the oldest that luaprof has been built with.
AC_CHECK_FUNC([qsort_r], [], [AC_MSG_ERROR([luaprof needs musl 1.2.3 or later to be built])])
AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <linux/version.h>
#if LINUX_VERSION_CODE < KERNEL_VERSION(5, 4, 0)
#error
#endif]])], [], [AC_MSG_ERROR([luaprof needs the headers of Linux 5.4 or later to be built])])

m4_pattern_forbid([^PKG_CHECK_MODULES], [install pkg-config, then run autoreconf again])
PKG_CHECK_MODULES([DEPS], [libcjson libzstd >= 1.4 zlib libdw ncursesw])
dnl Only its header: --live loads the library when it is asked for.
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.71])

dnl Only the tests and the benchmark need these.
PKG_CHECK_MODULES([LUA], [lua5.4], [have_lua=yes], [have_lua=no])
AM_CONDITIONAL([HAVE_LUA], [test "$have_lua" = yes])
PKG_CHECK_MODULES([CHECK], [check >= 0.15], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])
AC_CHECK_LIB([Zydis], [ZydisDecoderDecodeFull], [have_zydis=yes], [have_zydis=no])
AM_CONDITIONAL([HAVE_ZYDIS], [test "$have_zydis" = yes && test "$host_cpu" = x86_64])

WARNINGS="-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla"
WARNINGS="$WARNINGS -Wno-missing-field-initializers"
AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

dnl Intel's Skylake family decodes a jump again each time if it touches a 32-byte boundary. The
dnl first spelling is clang's, and the second gcc's.
AC_MSG_CHECKING([how to keep jumps off 32-byte boundaries])
given_cflags=$CFLAGS
for ALIGN_JUMPS in "-malign-branch-boundary=32 -malign-branch=fused,jcc,jmp,call,ret,indirect" \
    -Wa,-mbranches-within-32B-boundaries,-malign-branch=fused+jcc+jmp+call+ret+indirect ""; do
  CFLAGS="$given_cflags -Werror $ALIGN_JUMPS"
  AC_LINK_IFELSE([AC_LANG_PROGRAM()], [break])
done
CFLAGS=$given_cflags
AC_MSG_RESULT([${ALIGN_JUMPS:-no way}])
AC_SUBST([ALIGN_JUMPS])

AC_ARG_ENABLE([sanitizers],
  [AS_HELP_STRING([--enable-sanitizers], [build all but the preloaded library with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
  [SANITIZERS="-fsanitize=address,undefined -fno-sanitize-recover=all"])
dnl With clang, such a build also tells libFuzzer what each input reaches. The depth of the
dnl stack is left out, since it differs from run to run.
have_fuzzer=no
AS_IF([test "$enable_sanitizers" = yes],
  [AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#ifndef __clang__
#error
#endif]])], [have_fuzzer=yes
    SANITIZERS="$SANITIZERS -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth"])])
AM_CONDITIONAL([HAVE_FUZZER], [test "$have_fuzzer" = yes])
AC_SUBST([SANITIZERS])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
