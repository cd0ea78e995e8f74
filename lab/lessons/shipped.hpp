#pragma once

// Each function runs the scenario of one twin on the shipped code.

namespace verbena::lab::shipped {

void create_against_lookup();
void lookup_against_destroy();
void two_destroyers();

void eviction_against_lookup();
void deregistration_during_read();
void bind_against_deregistration();
void two_joins();
void cq_destroy_against_completion();
void close_with_live_objects();
void task_against_destroy();
void timer_against_destroy();
void hand_over();
void unfinished_batch();
void favoured_lock();

void destroy_unconfigured();
void any_request();
void failing_transmit();
void failing_open();
void failing_create();
void failing_resize();

}  // namespace verbena::lab::shipped
