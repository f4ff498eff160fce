/* cede's definitions of the calls that change a thread's mask or locale, throw an exception, or end the thread. */
#undef _FORTIFY_SOURCE /* it would rename siglongjmp */

#include "core/sched/interpose.h"
#include "core/sched/thread_state.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

INTERPOSE(int, pthread_sigmask, int how, const sigset_t *set, sigset_t *before)
{
    if (set) interpose_mask_may_change();
    return NEXT(pthread_sigmask)(how, set, before);
}

INTERPOSE(int, sigprocmask, int how, const sigset_t *set, sigset_t *before)
{
    if (set) interpose_mask_may_change();
    return NEXT(sigprocmask)(how, set, before);
}

#define OLD_MASK_CALL(name)                                                                                            \
    INTERPOSE(int, name, int signals)                                                                                  \
    {                                                                                                                  \
        interpose_mask_may_change();                                                                                   \
        return NEXT(name)(signals);                                                                                    \
    }

OLD_MASK_CALL(sigblock)
OLD_MASK_CALL(sigsetmask)
OLD_MASK_CALL(sighold)
OLD_MASK_CALL(sigrelse)

#define JUMP(name)                                                                                                     \
    INTERPOSE(void, name, sigjmp_buf target, int value)                                                                \
    {                                                                                                                  \
        if (target->__mask_was_saved) interpose_mask_may_change();                                                     \
        NEXT(name)(target, value);                                                                                     \
        __builtin_unreachable();                                                                                       \
    }

JUMP(siglongjmp)
JUMP(__longjmp_chk)

INTERPOSE(locale_t, uselocale, locale_t locale)
{
    struct fiber *fiber = locale ? interposed_fiber() : NULL;
    if (fiber) fiber->carries |= CARRIES_LOCALE;
    locale_t before = NEXT(uselocale)(locale);
    if (fiber && locale == LC_GLOBAL_LOCALE) fiber->carries &= ~CARRIES_LOCALE;
    return before;
}

#define EXIT(name, type)                                                                                               \
    INTERPOSE(void, name, type result)                                                                                 \
    {                                                                                                                  \
        if (task_current()) report_fatal(#name ": a task has no thread of its own to end; return from its function");  \
        NEXT(name)(result);                                                                                            \
        __builtin_unreachable();                                                                                       \
    }

EXIT(pthread_exit, void *)
EXIT(thrd_exit, int)

/* The caller is the C++ runtime. One that was loaded after cede is found here, when it first matters. */
INTERPOSE(_Unwind_Reason_Code, _Unwind_RaiseException, struct _Unwind_Exception *exception)
{
    if (!__cxa_get_globals && task_current()) {
        void *get_globals = os_module_function((uintptr_t)__builtin_return_address(0), "__cxa_get_globals");
        if (get_globals) KEEPING_ERRNO(interpose_note_throw(get_globals));
    }
    return NEXT(_Unwind_RaiseException)(exception);
}

INTERPOSE(void, _Unwind_DeleteException, struct _Unwind_Exception *exception)
{
    interpose_note_catch_ended();
    NEXT(_Unwind_DeleteException)(exception);
}
