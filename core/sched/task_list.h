/* A first-in, first-out list of tasks. Its owner locks it; the count may be read without the lock. */
#pragma once

#include "core/sched/task.h"

struct task_list {
    struct task *head, *tail;
    atomic_size_t count;
};

static inline struct task_list list_of(struct task *task)
{
    task->next = NULL;
    return (struct task_list){task, task, 1};
}

static inline size_t list_count(struct task_list *list)
{
    return load_relaxed(list->count);
}

static inline void list_push(struct task_list *list, struct task *task)
{
    task->next = NULL;
    if (list->head)
        list->tail->next = task;
    else
        list->head = task;
    list->tail = task;
    add_relaxed(list->count, 1);
}

static inline void list_push_front(struct task_list *list, struct task *task)
{
    task->next = list->head;
    if (!list->head) list->tail = task;
    list->head = task;
    add_relaxed(list->count, 1);
}

static inline struct task *list_pop(struct task_list *list)
{
    struct task *task = list->head;
    if (!task) return NULL;
    list->head = task->next;
    add_relaxed(list->count, -1);
    return task;
}

/* Removes the task after `before`, or the first if that is null. */
static inline struct task *list_remove_after(struct task_list *list, struct task *before)
{
    struct task **link = before ? &before->next : &list->head, *task = *link;
    *link = task->next;
    if (list->tail == task) list->tail = before;
    add_relaxed(list->count, -1);
    return task;
}

/* Moves the first `count` tasks of `from`, or all that it has, to the back of `to`. */
static inline void list_move(struct task_list *to, struct task_list *from, size_t count)
{
    if (!from->head || !count) return;
    struct task *first = from->head, *last = from->tail;
    if (count >= list_count(from)) {
        count = list_count(from);
    } else {
        last = first;
        for (size_t i = 1; i < count && last->next; i++) last = last->next;
    }
    from->head = last->next;
    add_relaxed(from->count, -count);
    last->next = NULL;
    if (to->head)
        to->tail->next = first;
    else
        to->head = first;
    to->tail = last;
    add_relaxed(to->count, count);
}

static inline void list_move_all(struct task_list *to, struct task_list *from)
{
    list_move(to, from, SIZE_MAX);
}

static inline void list_move_all_to_front(struct task_list *to, struct task_list *from)
{
    if (!from->head) return;
    list_move_all(from, to);
    list_move_all(to, from);
}
