//go:build linux && cgo && !nocuda

#include <pthread.h>
#include <stdlib.h>

#include "table.h"

struct pcu_gate {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	int references; // the owner, each call in progress, and a queued callback
	bool reached, open;
	pcu_outcome status;
};

pcu_gate *pcu_gate_new(bool hold) {
	pcu_gate *gate = malloc(sizeof *gate);
	if (gate)
		*gate = (pcu_gate){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 1, false, !hold, {0}};
	return gate;
}

void pcu_gate_ref(pcu_gate *gate) { __atomic_add_fetch(&gate->references, 1, __ATOMIC_RELAXED); }

void pcu_gate_unref(pcu_gate *gate) {
	if (__atomic_sub_fetch(&gate->references, 1, __ATOMIC_ACQ_REL) > 0)
		return;
	pthread_cond_destroy(&gate->changed);
	pthread_mutex_destroy(&gate->lock);
	free(gate);
}

static void reach(pcu_gate *gate, pcu_outcome status) {
	pthread_mutex_lock(&gate->lock);
	if (!gate->reached)
		gate->status = status;
	gate->reached = true;
	pthread_cond_broadcast(&gate->changed);
	pthread_mutex_unlock(&gate->lock);
}

static void await(pcu_gate *gate, const bool *condition) {
	pthread_mutex_lock(&gate->lock);
	while (!*condition)
		pthread_cond_wait(&gate->changed, &gate->lock);
	pthread_mutex_unlock(&gate->lock);
}

void pcu_gate_open(pcu_gate *gate) {
	pthread_mutex_lock(&gate->lock);
	gate->open = true;
	pthread_cond_broadcast(&gate->changed);
	pthread_mutex_unlock(&gate->lock);
}

void pcu_gate_abandon(pcu_gate *gate) { reach(gate, (pcu_outcome){PCU_GATE_ABANDONED, NULL, 0}); }

pcu_outcome pcu_gate_wait(pcu_gate *gate) {
	await(gate, &gate->reached);
	return gate->status; // written once, before reached
}

// This runs on the driver's thread, where a call into CUDA is forbidden.
static void on_arrival(pcu_stream stream, pcu_result status, void *data) {
	(void)stream;
	pcu_gate *gate = data;
	reach(gate, (pcu_outcome){status, "work queued before cuStreamAddCallback", 0});
	await(gate, &gate->open);
	pcu_gate_unref(gate);
}

static pcu_outcome add_callback(pcu_stream stream, pcu_gate *gate) {
	pcu_gate_ref(gate);
	pcu_outcome added = CALL(cuStreamAddCallback, stream, on_arrival, gate, 0);
	if (added.code) // never the last reference, as the caller has one
		__atomic_sub_fetch(&gate->references, 1, __ATOMIC_RELAXED);
	return added;
}

pcu_outcome pcu_gate_queue(uintptr_t context, uintptr_t stream, pcu_gate *gate) {
	pcu_outcome queued = ON_STREAM(context, stream, add_callback((pcu_stream)stream, gate));
	if (queued.code) {
		reach(gate, queued);
		pcu_gate_open(gate);
	}
	return queued;
}
