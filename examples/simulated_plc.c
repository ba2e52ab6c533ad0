/* A stand-in for a PLC, for the guide: a Modbus TCP server on this computer alone.
 *
 *   cc -o plc simulated_plc.c -lmodbus
 *   simulate line | ./plc 5020
 *
 * It reads a table whose first column is the time, and serves the row of the present second. The
 * columns are floats in the holding registers from 100 on, with the low word first. */
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <modbus/modbus.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define COILS 16
#define REGISTERS 256
#define FIRST_READING 100
#define END_OF_READINGS 200
#define MOST_CLIENTS 8

static void catch_up(uint16_t *registers, long long *row_time)
{
    char line[1024];
    while (*row_time < time(NULL) && fgets(line, sizeof line, stdin)) {
        char *rest;
        *row_time = strtoll(line, &rest, 10);
        for (int address = FIRST_READING; *rest == ',' && address < END_OF_READINGS; address += 2) {
            const float value = strtof(rest + 1, &rest);
            uint32_t bits;
            memcpy(&bits, &value, sizeof bits);
            registers[address] = (uint16_t)bits;
            registers[address + 1] = (uint16_t)(bits >> 16);
        }
    }
}

/* Returns -1 if the client has gone. */
static int answer(modbus_t *modbus, int client, modbus_mapping_t *memory)
{
    uint8_t request[MODBUS_TCP_MAX_ADU_LENGTH];
    modbus_set_socket(modbus, client);
    const int length = modbus_receive(modbus, request);
    return length > 0 ? modbus_reply(modbus, request, length, memory) : length;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fprintf(stderr, "usage: simulate line | %s PORT\n", argv[0]);
        return 2;
    }
    modbus_t *modbus = modbus_new_tcp("127.0.0.1", (int)strtol(argv[1], NULL, 10));
    modbus_mapping_t *memory = modbus_mapping_new(COILS, 0, REGISTERS, 0);
    int listener = modbus && memory ? modbus_tcp_listen(modbus, MOST_CLIENTS) : -1;
    if (listener < 0) {
        fprintf(stderr, "cannot listen on port %s: %s\n", argv[1], modbus_strerror(errno));
        return 1;
    }
    struct pollfd sockets[1 + MOST_CLIENTS] = {{.fd = listener, .events = POLLIN}};
    nfds_t count = 1;
    long long row_time = 0;
    while (poll(sockets, count, -1) >= 0) {
        catch_up(memory->tab_registers, &row_time);
        for (nfds_t i = count - 1; i > 0; i--) {
            if (sockets[i].revents && answer(modbus, sockets[i].fd, memory) < 0) {
                close(sockets[i].fd);
                sockets[i] = sockets[--count];
            }
        }
        const int client = sockets[0].revents ? modbus_tcp_accept(modbus, &listener) : -1;
        if (client >= 0 && count <= MOST_CLIENTS)
            sockets[count++] = (struct pollfd){.fd = client, .events = POLLIN};
        else if (client >= 0)
            close(client);
    }
    return 1;
}
