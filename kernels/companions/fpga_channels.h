// Queues between kernels that run side by side, in one spelling for Intel and Xilinx.
#pragma once
#include "dialect/fpga.h"

// CHANNEL(type, name)  declares one; SEND and RECEIVE wait for room and for an item
// EVERY(cycles, n)     before a loop: as APART(n), with an iteration started every so many cycles
#if XILINX
#define CHANNEL(type, name) pipe type name __attribute__((xcl_reqd_pipe_depth(512)))
#define SEND(name, item) write_pipe_block(name, &(item))
#define RECEIVE(name, item) read_pipe_block(name, &(item))
#define EVERY(cycles, n) __attribute__((xcl_pipeline_loop(cycles)))
#else
#pragma OPENCL EXTENSION cl_intel_channels : enable
#define CHANNEL(type, name) channel type name __attribute__((depth(512)))
#define SEND(name, item) write_channel_intel(name, item)
#define RECEIVE(name, item) ((item) = read_channel_intel(name))
#define EVERY(cycles, n) PRAGMA(ii cycles) APART(n)
#endif
