description: xLSTM-style layers only, no softmax attention
kind: recurrent
