/* The memory that the models share: total store order, as on x86-64. `tools/models` checks them.
 *
 * A store waits in its thread's buffer, where only that thread sees it, and reaches memory at any later time, in order.
 * AArch64 reorders more, and nothing here checks the acquires and releases that forbid that.
 *
 * A model defines THREADS and WORDS first. Words are numbered from 1, and each process has its thread's number in `me`.
 * What is only touched under a lock, or only by the assertions, is an ordinary variable.
 *
 * Each switch whose name begins with NO_ takes one fence or recheck out, and must make its model fail. The exceptions
 * are on the model's "Also passes with" lines. SYMMETRIC_FENCES is a kernel without membarrier. */

#define DEPTH 5

/* The newest store is first. */
typedef store_buffer {
    byte length;
    byte word[DEPTH];
    byte value[DEPTH]
}

store_buffer buffers[THREADS];
byte memory[WORDS];
hidden byte slot, new_word, new_value;

#define IS_DRAINED(thread) (buffers[thread].length == 0)
#define FORWARD(i, w, older) (buffers[me].word[i] == (w) -> buffers[me].value[i] : older)
#define LOAD(w) FORWARD(0, w, FORWARD(1, w, FORWARD(2, w, FORWARD(3, w, FORWARD(4, w, memory[w])))))

inline buffer_store()
{
    slot = buffers[me].length;
    do
    :: slot > 0 ->
        buffers[me].word[slot] = buffers[me].word[slot - 1];
        buffers[me].value[slot] = buffers[me].value[slot - 1];
        slot--
    :: else -> break
    od;
    buffers[me].word[0] = new_word;
    buffers[me].value[0] = new_value;
    buffers[me].length++
}

/* A full buffer stalls its thread, as a CPU's does. */
#define store(w, v) d_step { buffers[me].length < DEPTH; new_word = (w); new_value = (v); buffer_store() }

proctype drain(byte me)
{
end:
    do
    :: d_step {
            !IS_DRAINED(me);
            buffers[me].length--;
            slot = buffers[me].length;
            memory[buffers[me].word[slot]] = buffers[me].value[slot];
            buffers[me].word[slot] = 0;
            buffers[me].value[slot] = 0
        }
    od
}

/* For `init`, inside its atomic block. */
inline start_memory()
{
    byte thread;
    for (thread : 0 .. THREADS - 1) { run drain(thread) }
}

/* An atomic read-modify-write, or a sequentially consistent store. Its statements use `memory` directly. */
#define ATOMICALLY(statements) d_step { IS_DRAINED(me); statements }

#define fence() IS_DRAINED(me)

/* membarrier: each other thread's buffer is empty at some moment during the call. */
inline fence_heavy()
{
    d_step { fence(); assert(THREADS == 3) };
#ifndef SYMMETRIC_FENCES
    IS_DRAINED((me + 1) % THREADS);
    IS_DRAINED((me + 2) % THREADS)
#endif
}

/* With membarrier this only keeps the compiler from moving a load above a store, so to remove it is to swap the two. */
#ifdef SYMMETRIC_FENCES
#define fence_light() fence()
#else
#define fence_light() skip
#endif

/* core/base/lock.h: taking a lock is a compare-and-swap, and releasing it is a plain store. */
#define lock(w) d_step { IS_DRAINED(me) && !memory[w]; memory[w] = true }
#define unlock(w) store(w, false)
