/* What routing needs done to instances over the network. The proxy implements it. */
#pragma once

enum port_probe_result { PORT_ACCEPTS, PORT_REFUSES, PORT_IS_SILENT, PORT_NOT_TRIED };

struct port_probe;

struct instance_link {
    /* Connects and sends nothing. `done` runs once, from the loop, unless the probe is cancelled first. */
    struct port_probe *(*probe)(struct instance_link *link, const char *ip, int port,
                                void (*done)(void *context, enum port_probe_result result), void *context);
    void (*cancel_probe)(struct port_probe *probe);
    void (*close_idle)(struct instance_link *link, const char *endpoint_id);
    /* Closes the idle connections too, and has the requests that wait to connect to the endpoint ask again. */
    void (*disconnect)(struct instance_link *link, const char *endpoint_id);
};
