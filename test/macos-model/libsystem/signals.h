#pragma once

namespace model {

int signalToDarwin(int signal);

}  // namespace model
