# Flags for the stock Temporal CLI, to run a dev server and drive chats with no Wakeful code:
#
#   temporal --env-file temporal-dev.yaml server start-dev
#   temporal --env-file temporal-dev.yaml workflow start -w demo
#   temporal --env-file temporal-dev.yaml workflow signal -w demo --name prompt --input '"Hello"'
#   temporal --env-file temporal-dev.yaml workflow update execute -w demo --name ask --input '"And now?"'
#   temporal --env-file temporal-dev.yaml workflow query -w demo --name status
env:
  default:
    address: 127.0.0.1:7233
    task-queue: wakeful
    type: Chat

    ip: 127.0.0.1
    port: "7233"
    ui-port: "8233"
    # Not in .wakeful/, because the server will not create a folder.
    db-filename: .temporal-dev.db
    sqlite-pragma: journal_mode=wal
    # This file can hold one such value, and this one saves most. `wakeful dev` sets several more.
    dynamic-config-value: history.transferProcessorMaxPollRPS=2000
