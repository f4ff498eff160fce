/* Task-local values, for the code that ends tasks. */
#pragma once

struct locals;

/* Calls the destructors of the values, and frees the table. */
void locals_destroy(struct locals **locals);
