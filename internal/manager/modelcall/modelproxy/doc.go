// Package modelproxy is the model half of the gateway. It sends a call to the provider in the provider's own
// wire format, under the shared limit, and records the reply so that nobody pays for it twice.
//
// A call takes these steps:
//
//  1. Its body is received, and the AgentModel's settings are put into it (request.go, shape.go).
//  2. A caller that asks for a call that is under way joins it, and gets the same reply (shared.go). A call that the
//     journal has recorded is replayed (recorded.go).
//  3. It waits for the budget and the rate limit (queue.go).
//  4. The journal notes it as sent, so that it is counted even if this manager dies (lost.go). The note reserves what
//     the call may use (reserve.go). If other calls have reserved all of a budget, it waits for them (room.go).
//  5. It is sent, and its reply is read to the end whether or not a caller still listens (send.go, exchange.go).
//     The meter reads the usage and the stop reason as they pass (meter.go).
//  6. It is recorded. Only then do callers get the end of the reply, which is the part that they act on.
//
// Bodies lie in buffers of the package memory, and are whole in memory only under a reservation.
package modelproxy
