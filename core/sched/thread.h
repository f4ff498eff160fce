/* An M's life, from its thread's start to its end. */
#pragma once

void *m_main(void *m);
